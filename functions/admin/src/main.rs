//! The Lambda function that issues callback secrets.

fn main() {}
