//! Numbers that keep their spelling, compare exactly, and calculate in decimal as money needs.

use std::{borrow::Cow, cmp::Ordering};

use jaq_core::ops::Math;
use rust_decimal::Decimal;

use super::Text;
use crate::meter;

/// The steps charged for parsing a number's text, in addition to reading it.
const PARSING_STEPS: usize = 3;

#[derive(Clone)]
pub enum Number {
    Integer(i64),
    /// Any other JSON number, as it was written.
    Written(Text),
}

impl Number {
    /// `text` is a valid JSON number.
    pub fn from_json(text: &str) -> Self {
        match text.parse() {
            Ok(integer) if text != "-0" => Self::Integer(integer),
            _ => Self::Written(Text::new(text)),
        }
    }

    /// Parses a number. Unlike JSON, the text may have a plus sign, leading zeros and white space.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let sign = if text.starts_with('-') { "-" } else { "" };
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let digits = unsigned.bytes().take_while(u8::is_ascii_digit).count();
        let zeros = unsigned.bytes().take(digits.checked_sub(1)?).take_while(|&it| it == b'0');
        let json = format!("{sign}{}", &unsigned[zeros.count()..]);
        pokea_json::is_valid(json.as_bytes()).then(|| Self::from_json(&json))
    }

    /// As in jq, an infinity becomes the largest float. `None` for NaN.
    pub fn from_f64(float: f64) -> Option<Self> {
        let number = serde_json::Number::from_f64(float.clamp(f64::MIN, f64::MAX))?.to_string();
        Some(Self::from_json(number.strip_suffix(".0").unwrap_or(&number)))
    }

    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Integer(integer) => integer.to_string().into(),
            Self::Written(text) => text.read().into(),
        }
    }

    pub fn is_integer(&self) -> bool {
        match self {
            Self::Integer(_) => true,
            Self::Written(text) => !text.read().contains(['.', 'e', 'E']),
        }
    }

    pub fn to_f64(&self) -> f64 {
        match self {
            Self::Integer(integer) => *integer as f64,
            Self::Written(text) => {
                let float: f64 = text.read().parse().expect("a JSON number is a float");
                float.clamp(f64::MIN, f64::MAX)
            }
        }
    }

    pub fn negated(&self) -> Self {
        let text = self.text();
        match text.strip_prefix('-') {
            Some(positive) => Self::from_json(positive),
            None if text == "0" => Self::Integer(0),
            None => Self::from_json(&format!("-{text}")),
        }
    }

    /// `None` for a division by zero. Floats are used only if an operand or the result does not fit
    /// a 28-digit decimal.
    pub fn calculate(&self, operator: Math, other: &Self) -> Option<Self> {
        if let (Self::Integer(left), Self::Integer(right)) = (self, other)
            && let Some(exact) = with_integers(*left, operator, *right)
        {
            return Some(Self::Integer(exact));
        }
        if let (Some(left), Some(right)) = (self.to_decimal(), other.to_decimal())
            && let Some(result) = with_decimals(left, operator, right)
        {
            return Some(Self::from_json(&result.normalize().to_string()));
        }
        let (left, right) = (self.to_f64(), other.to_f64());
        Self::from_f64(match operator {
            Math::Add => left + right,
            Math::Sub => left - right,
            Math::Mul => left * right,
            Math::Div => (right != 0.0).then(|| left / right)?,
            Math::Rem => left.trunc() % right.trunc(),
        })
    }

    fn to_decimal(&self) -> Option<Decimal> {
        meter::spend(PARSING_STEPS);
        // The length is limited because `Decimal`'s parser recurses for each digit.
        let text = Some(self.text()).filter(|text| text.len() <= 40)?;
        if text.contains(['e', 'E']) {
            Decimal::from_scientific(&text).ok()
        } else {
            Decimal::from_str_exact(&text).ok()
        }
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        if let (Self::Integer(left), Self::Integer(right)) = (self, other) {
            return left.cmp(right);
        }
        let ((sign, size), (other_sign, other_size)) = (self.normal_form(), other.normal_form());
        sign.cmp(&other_sign).then_with(|| match sign {
            Ordering::Less => other_size.cmp(&size),
            Ordering::Equal => Ordering::Equal,
            Ordering::Greater => size.cmp(&other_size),
        })
    }

    /// The number's sign, then the position of its first significant digit, then its significant
    /// digits. Numbers of one sign compare by the last two.
    fn normal_form(&self) -> (Ordering, (i64, String)) {
        meter::spend(PARSING_STEPS);
        let text = self.text();
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((&text, "0"));
        let beyond = if exponent.starts_with('-') { i32::MIN } else { i32::MAX };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = [whole, fraction].concat();
        let digits = digits.trim_start_matches(['-', '0']);
        let place = i64::from(exponent.parse().unwrap_or(beyond)) + digits.len() as i64;
        let sign = match (digits, text.starts_with('-')) {
            ("", _) => Ordering::Equal,
            (_, true) => Ordering::Less,
            (_, false) => Ordering::Greater,
        };
        (sign, (place - fraction.len() as i64, digits.trim_end_matches('0').to_owned()))
    }
}

fn with_integers(left: i64, operator: Math, right: i64) -> Option<i64> {
    match operator {
        Math::Add => left.checked_add(right),
        Math::Sub => left.checked_sub(right),
        Math::Mul => left.checked_mul(right),
        Math::Div => (left.checked_rem(right)? == 0).then(|| left / right),
        Math::Rem => left.checked_rem(right),
    }
}

fn with_decimals(left: Decimal, operator: Math, right: Decimal) -> Option<Decimal> {
    // A decimal rounds a product or quotient that is too small for it to zero.
    let fits = |result: &Decimal| !result.is_zero() || left.is_zero() || right.is_zero();
    match operator {
        Math::Add => left.checked_add(right),
        Math::Sub => left.checked_sub(right),
        Math::Mul => left.checked_mul(right).filter(fits),
        Math::Div => left.checked_div(right).filter(fits),
        Math::Rem => left.trunc().checked_rem(right.trunc()),
    }
}
