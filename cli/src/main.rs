//! A webhook inbox that runs in your own AWS account.

fn main() {}
