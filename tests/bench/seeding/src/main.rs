//! Prints how many milliseconds AWS-LC takes to give its first random bytes.

use std::time::Instant;

fn main() {
    let start = Instant::now();
    aws_lc_rs::rand::fill(&mut [0; 32]).expect("random bytes");
    println!("{}", start.elapsed().as_secs_f64() * 1000.0);
}
