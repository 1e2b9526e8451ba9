//! `teller URL MODE SEED`: a client of the bank, in a process that a test can kill.
//!
//! It prints the serial of each transfer that commits, and ends when its standard input does.

use std::io::Read;

use tupled::Space;
use tupled_e2e::{PATIENCE, bank};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [url, mode, seed] = &arguments[..] else { panic!("usage: teller URL MODE SEED") };
    let mode = serde_json::from_value(mode.as_str().into()).unwrap();
    let mut random = fastrand::Rng::with_seed(seed.parse().unwrap());
    let input = std::thread::spawn(|| std::io::stdin().read_to_end(&mut Vec::new()));
    let space = Space::builder(url).timeout(PATIENCE).connect().await.unwrap();
    while !input.is_finished() {
        if let Some(serial) = bank::transfer(&space, mode, &mut random).await {
            println!("{serial}");
        }
    }
    space.close().await;
}
