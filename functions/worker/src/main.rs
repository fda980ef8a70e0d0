//! The Lambda function that delivers events.

fn main() {}
