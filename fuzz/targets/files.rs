#![no_main]

libfuzzer_sys::fuzz_target!(init: tupled_fuzz::seed_corpus("files"), |input: &[u8]| tupled_fuzz::files::run(input));
