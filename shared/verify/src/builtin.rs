//! The built-in schemes: one file each in `schemes/`, kept as text until it is asked for.

use crate::Description;

pub(crate) fn names() -> Vec<&'static str> {
    let mut names: Vec<_> = ALL.iter().map(|(name, _)| *name).collect();
    names.sort_unstable();
    names
}

pub(crate) fn description(name: &str) -> Option<Description> {
    let (_, text) = ALL.iter().find(|(known, _)| *known == name)?;
    toml::from_str(text).ok()
}

macro_rules! schemes {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../schemes/", $name, ".toml")))),*] };
}

// One name to a line, in any order, so that git can merge two additions.
#[rustfmt::skip]
const ALL: &[(&str, &str)] = schemes![
    "adyen"
    "adyen-platform"
    "alkax"
    "coinbase-commerce"
    "discord"
    "dropbox"
    "flutterwave"
    "flutterwave-v3"
    "github"
    "gitlab"
    "gitlab-token"
    "hubspot"
    "lemonsqueezy"
    "linear"
    "mailgun"
    "meta"
    "myaza"
    "myaza-legacy"
    "onfido"
    "paddle"
    "paystack"
    "persona"
    "razorpay"
    "sendgrid"
    "shopify"
    "slack"
    "square"
    "standard-webhooks"
    "standard-webhooks-v1a"
    "standard-webhooks-v2a"
    "stripe"
    "sumsub"
    "svix"
    "twilio"
    "twitch"
    "typeform"
    "workos"
    "xero"
    "zoom"
];
