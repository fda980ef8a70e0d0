//! The Lambda function that verifies, stores and answers.

fn main() {}
