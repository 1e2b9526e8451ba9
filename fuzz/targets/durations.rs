#![no_main]

libfuzzer_sys::fuzz_target!(init: tupled_fuzz::seed_corpus("durations"), |input: &[u8]| tupled_fuzz::durations::run(input));
