//! The Lambda function that queues overdue work.

fn main() {}
