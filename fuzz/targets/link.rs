#![no_main]

libfuzzer_sys::fuzz_target!(init: tupled_fuzz::seed_corpus("link"), |input: &[u8]| tupled_fuzz::link::run(input));
