use crate::harness::Server;

#[test]
fn bench_measures_each_operation_and_leaves_nothing_behind() {
    let server = Server::in_memory();
    let measured = server.run(&["bench", "--count", "300", "--concurrency", "8", "--connections", "2"]).lines();
    assert_eq!(measured.iter().map(|each| &each["op"]).collect::<Vec<_>>(), ["write", "read", "take", "claim+ack"]);
    for each in &measured {
        let latency = |name: &str| each["latency_ms"][name].as_f64().unwrap();
        assert!(each["count"] == 300 && 0.0 < latency("p50") && latency("p50") <= latency("p99"), "{each}");
    }
    assert_eq!(server.json(&["spaces"])["spaces"], serde_json::json!([]));
}

#[test]
fn bench_fails_if_the_counts_do_not_add_up_and_spares_what_is_not_its_own() {
    let server = Server::in_memory();
    server.json(&["write", "precious", "{}"]);
    server.json(&["rule", "add", "swallow", "*", "n=17", "--consume"]);
    server.run(&["bench", "--count", "50", "--space", "main"]).refused(3, "has 49 entries afterwards, not 50");
    assert_eq!(server.json(&["list"])["type"], "precious");
}
