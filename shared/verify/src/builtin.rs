//! The built-in schemes: one file each in `schemes/`, kept as text until it is asked for.

use crate::Description;

macro_rules! schemes {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../schemes/", $name, ".toml")))),*] };
}

pub(crate) const ALL: &[(&str, &str)] = schemes![
    "adyen" "adyen-platform" "alkax" "coinbase-commerce" "discord" "dropbox" "flutterwave"
    "flutterwave-v3" "github" "gitlab" "gitlab-token" "hubspot" "lemonsqueezy" "linear" "mailgun"
    "meta" "myaza" "myaza-legacy" "onfido" "paddle" "paystack" "persona" "razorpay" "sendgrid"
    "shopify" "slack" "square" "standard-webhooks" "standard-webhooks-v1a" "standard-webhooks-v2a"
    "stripe" "sumsub" "svix" "twilio" "twitch" "typeform" "workos" "xero" "zoom"
];

pub(crate) fn description(name: &str) -> Option<Description> {
    let (_, text) = ALL.iter().find(|(known, _)| *known == name)?;
    toml::from_str(text).ok()
}
