//! Any script gets JSON replies, and leaves a log that gives back the same entries.

use crate::stage::Stage;

pub fn run(input: &[u8]) {
    let Ok(script) = str::from_utf8(input) else { return };
    let mut stage = Stage::new();
    stage.play(script);
    Stage::recover(&stage.log).expect("a space can read its own log");
    // A restart prolongs short claims and ends transactions, so the comparison waits until neither can matter.
    stage.play("retry * {} state claimed\n1d");
    let mut recovered = Stage::recover(&stage.log).expect("a space can read its own log");
    recovered.play("1d");
    stage.play("1d");
    let ids = |stage: &Stage| stage.entries().into_iter().map(|(id, _)| id).collect::<Vec<_>>();
    assert_eq!(ids(&recovered), ids(&stage));
}

pub fn samples() -> Vec<Vec<u8>> {
    crate::texts::bytes(include_str!("../seeds/commands.txt").split("\n\n"))
}
