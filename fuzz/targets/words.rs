#![no_main]

libfuzzer_sys::fuzz_target!(init: tupled_fuzz::seed_corpus("words"), |input: &[u8]| tupled_fuzz::words::run(input));
