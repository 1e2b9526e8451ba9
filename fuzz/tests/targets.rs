//! The targets hold for their samples, for seeded damage to those, and for every input that once broke one.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tupled_fuzz::TARGETS;

static HAS_PANICKED: AtomicBool = AtomicBool::new(false);

#[test]
fn no_sample_damaged_sample_or_past_finding_breaks_a_target() {
    // A runtime would swallow the panic of a task.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        HAS_PANICKED.store(true, Relaxed);
        report(panic);
    }));
    let mut random = fastrand::Rng::with_seed(1);
    for target in TARGETS {
        let folder = std::fs::read_dir(format!("{}/findings/{}", env!("CARGO_MANIFEST_DIR"), target.name));
        let findings = folder.into_iter().flatten().map(|file| std::fs::read(file.unwrap().path()).unwrap());
        let samples = (target.samples)();
        let damaged = (0..300).map(|_| {
            let mut input = random.choice(&samples).unwrap().clone();
            let (at, from) = (random.usize(..input.len()), random.usize(..input.len()));
            input[at] = if random.bool() { input[from] } else { random.u8(..) };
            input
        });
        for input in samples.iter().cloned().chain(findings).chain(damaged) {
            _ = std::panic::catch_unwind(|| (target.run)(&input));
            assert!(!HAS_PANICKED.load(Relaxed), "{}: {}", target.name, input.escape_ascii());
        }
    }
}
