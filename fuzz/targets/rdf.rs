#![no_main]

libfuzzer_sys::fuzz_target!(init: tupled_fuzz::seed_corpus("rdf"), |input: &[u8]| tupled_fuzz::rdf::run(input));
