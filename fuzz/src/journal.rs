//! Records that are damaged in a way that no checksum caught are refused, or give a space that keeps running.

use crate::commands;
use crate::stage::Stage;

pub fn run(input: &[u8]) {
    assert!(tupled_journal::verify_backup(&mut &*input).is_err() || input.starts_with(b"tupledbackup"));
    if let Ok(mut stage) = Stage::recover(input) {
        // Only the checksums vouch for stored data, since parsing it again would slow every start.
        stage.expects_json = false;
        stage.play(
            "follow * {} after start\nlist * {}\nclaim * {\"n\":1}\nack @claim\n1h\nretry * {}\ntake * {} limit 9",
        );
    }
}

pub fn samples() -> Vec<Vec<u8>> {
    let log = |script: Vec<u8>| {
        let mut stage = Stage::new();
        stage.play(str::from_utf8(&script).unwrap());
        stage.log
    };
    commands::samples().into_iter().map(log).collect()
}
