#![no_main]

libfuzzer_sys::fuzz_target!(init: tupled_fuzz::seed_corpus("http"), |input: &[u8]| tupled_fuzz::http::run(input));
