#![no_main]

libfuzzer_sys::fuzz_target!(init: tupled_fuzz::seed_corpus("journal"), |input: &[u8]| tupled_fuzz::journal::run(input));
