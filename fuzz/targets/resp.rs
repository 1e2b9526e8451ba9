#![no_main]

libfuzzer_sys::fuzz_target!(init: tupled_fuzz::seed_corpus("resp"), |input: &[u8]| tupled_fuzz::resp::run(input));
