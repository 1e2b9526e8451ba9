#![no_main]

libfuzzer_sys::fuzz_target!(init: tupled_fuzz::seed_corpus("cluster"), |input: &[u8]| tupled_fuzz::cluster::run(input));
