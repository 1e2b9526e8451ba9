#![no_main]

libfuzzer_sys::fuzz_target!(init: tupled_fuzz::seed_corpus("mqtt"), |input: &[u8]| tupled_fuzz::mqtt::run(input));
