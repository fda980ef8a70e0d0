//! Functions that turn a value into another type or encoding.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_NO_PAD},
};
use jiff::{Timestamp, fmt::strtime, tz::TimeZone};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Native, call};
use crate::{
    meter,
    value::{Number, Outcome, Text, Value, json},
};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// Limits a `strftime` format, because each directive can be padded to hundreds of bytes.
const MAX_TIME_FORMAT: usize = 256;

pub const NATIVES: &[Native] = &[
    ("tojson", 0, |it| call(it, |value, []| Ok(Value::string(json::write(&value, usize::MAX))))),
    ("fromjson", 0, |it| {
        call(it, |text, []| json::read(bytewise(&text)?.as_bytes()).ok_or(text.is_not("JSON")))
    }),
    ("tonumber", 0, |it| call(it, |value, []| to_number(value))),
    ("implode", 0, |it| call(it, |codes, []| implode(&codes))),
    ("sqrt", 0, |it| call(it, |value, []| Ok(value.as_number()?.to_f64().sqrt().into()))),
    ("pow", 2, |it| {
        call(it, |_, [base, power]| {
            Ok(base.as_number()?.to_f64().powf(power.as_number()?.to_f64()).into())
        })
    }),
    ("fromdateiso8601", 0, |it| {
        call(it, |text, []| {
            let time = text.as_str()?.parse::<Timestamp>();
            let time = time.map_err(|_| text.is_not("an RFC 3339 time"))?;
            Ok(Value::Number(Number::Integer(time.as_second())))
        })
    }),
    ("todateiso8601", 0, |it| {
        call(it, |seconds, []| Ok(Value::string(time(&seconds)?.to_string())))
    }),
    ("strftime", 1, |it| call(it, |seconds, [format]| strftime(&seconds, &format))),
    ("_percent_encode", 0, |it| {
        call(it, |text, []| {
            let text = bytewise(&text)?;
            let encode = || utf8_percent_encode(text, RESERVED).to_string();
            Ok(Value::String(Text::of_length(text.len() * 3, encode)))
        })
    }),
    ("_base64_encode", 0, |it| {
        call(it, |text, []| Ok(Value::string(STANDARD.encode(bytewise(&text)?))))
    }),
    ("_base64_decode", 0, |it| {
        call(it, |text, []| {
            let bytes = STANDARD_NO_PAD.decode(bytewise(&text)?.trim_end_matches('='));
            Ok(Value::string(String::from_utf8_lossy(&bytes.map_err(|_| text.is_not("Base64"))?)))
        })
    }),
    ("_replace", 2, |it| {
        call(it, |text, [from, to]| {
            let (text, from, to) = (bytewise(&text)?, from.as_str()?, to.as_str()?);
            let length = text.len() + text.matches(from).count() * to.len();
            Ok(Value::String(Text::of_length(length, || text.replace(from, to))))
        })
    }),
];

/// The string, with an extra charge to the meter for work that handles each byte separately.
fn bytewise(value: &Value) -> Outcome<&str> {
    value.as_str().inspect(|text| meter::spend(text.len() / 4))
}

fn to_number(value: Value) -> Outcome {
    let number = match &value {
        Value::Number(number) => Some(number.clone()),
        Value::String(text) => Number::parse(text.read()),
        _ => None,
    };
    number.map(Value::Number).ok_or_else(|| value.is_not("a number"))
}

fn implode(codes: &Value) -> Outcome {
    let characters = codes.as_items()?.iter().map(|code| {
        meter::spend(1);
        let character = match code {
            Value::Number(Number::Integer(code)) => {
                (*code).try_into().ok().and_then(char::from_u32)
            }
            _ => None,
        };
        character.ok_or_else(|| code.is_not("a code point"))
    });
    characters.collect::<Outcome<String>>().map(Value::string)
}

fn time(seconds: &Value) -> Outcome<Timestamp> {
    let time = Timestamp::from_second(seconds.as_number()?.to_f64().floor() as i64);
    time.map_err(|_| seconds.is_not("seconds since 1970"))
}

fn strftime(seconds: &Value, format: &Value) -> Outcome {
    let time = time(seconds)?.to_zoned_datetime(TimeZone::UTC);
    let directives = Some(bytewise(format)?).filter(|it| it.len() <= MAX_TIME_FORMAT);
    let text = directives.and_then(|directives| strtime::format(directives, &time).ok());
    text.map(Value::string).ok_or_else(|| format.is_not("a format for `strftime`"))
}
