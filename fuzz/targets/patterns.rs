#![no_main]

libfuzzer_sys::fuzz_target!(init: tupled_fuzz::seed_corpus("patterns"), |input: &[u8]| tupled_fuzz::patterns::run(input));
