//! A server that is told its public address.

use tupled_server::{Config, PublicUrl};

use crate::client::assert_starts;
use crate::harness::{config, start_with};

#[test]
fn a_public_url_is_normalised_or_refused() {
    for (given, normal) in
        [("HTTPS://Example.org:443/Queue/", "https://example.org/Queue"), ("http://[::1]:8080", "http://[::1]:8080")]
    {
        assert_eq!(given.parse::<PublicUrl>().unwrap().to_string(), normal);
    }
    for given in ["", "example.org", "/queue", "tupled://h", "http://h:x", "http://a@h", "http://h/?a", "http://h/#a"] {
        assert!(given.parse::<PublicUrl>().is_err(), "{given}");
    }
}

#[test]
fn the_public_url_is_the_servers_own_name_origin_and_base() {
    let server = start_with(Config { public_url: "https://example.org/queue/".parse().ok(), ..config() });
    for host in ["Host: example.org", "Host: 127.0.0.1"] {
        let headers = [host, "Origin: https://example.org"];
        let created = server.http("POST /v1/spaces/main/entries", &headers, r#"{"type":"job","data":{}}"#);
        assert_starts(created.header("location").unwrap(), "https://example.org/queue/v1/spaces/main/entries/e");
    }
    server.http("GET /v1/spaces", &["Origin: https://other.example"], "").assert_refused(403, "NOPERM");
    assert_eq!(server.http("GET /openapi.json", &[], "").json()["servers"][0]["url"], "https://example.org/queue");
}
