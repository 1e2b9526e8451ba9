//! Any script gets JSON replies, and leaves a log that gives back the same entries.

use crate::stage::Stage;

pub fn run(input: &[u8]) {
    let Ok(script) = str::from_utf8(input) else { return };
    let mut stage = Stage::new();
    stage.play(script);
    stage.restarted();
    // A restart prolongs short claims and ends transactions, so the comparison waits until neither can matter.
    stage.play("retry * {} state claimed\n1d");
    let mut recovered = stage.restarted();
    let newest = stage.entries().last().map_or(0, |(id, _)| *id);
    recovered.play("1d");
    stage.play("1d");
    // A restart skips some ids, so what schedules and rules write after it can only be counted.
    let ids = |stage: &Stage| Vec::from_iter(stage.entries().into_iter().map(|(id, _)| (id <= newest).then_some(id)));
    assert_eq!(ids(&recovered), ids(&stage));
}

pub fn samples() -> Vec<Vec<u8>> {
    crate::texts::bytes(include_str!("../seeds/commands.txt").split("\n\n"))
}
