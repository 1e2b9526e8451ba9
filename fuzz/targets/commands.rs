#![no_main]

libfuzzer_sys::fuzz_target!(init: tupled_fuzz::seed_corpus("commands"), |input: &[u8]| tupled_fuzz::commands::run(input));
