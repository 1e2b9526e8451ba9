//! Safe defaults: other machines and other sites' pages stay out.

use tupled_server::{Config, Server, StartError};

use crate::client::{assert_contains, command};
use crate::harness::{config, start, start_with};

const WRITE: &str = "POST /v1/spaces/main/write";
const JOB: &str = r#"{"type":"job","data":{}}"#;

#[test]
fn without_tokens_only_loopback_is_listened_on() {
    for listen in ["0.0.0.0:0", "[::]:0"] {
        assert!(matches!(Server::bind(Config { listen: listen.into(), ..config() }), Err(StartError::Exposed(_))));
    }
}

#[test]
fn a_page_from_another_origin_is_refused() {
    let server = start();
    for header in [
        "Origin: https://other.example",
        "Origin: null",
        "Origin: http://localhost:3000",
        "Origin: http://localhost.other.example",
        "Sec-Fetch-Site: cross-site",
        "Sec-Fetch-Site: same-site",
    ] {
        let refused = server.http(WRITE, &[header, "Content-Type: text/plain"], JOB);
        refused.assert_refused(403, "NOPERM");
        assert_eq!(refused.header("access-control-allow-origin"), None);
        server.http("GET /v1/backup", &[header], "").assert_refused(403, "NOPERM");
    }
    assert_eq!(server.count("job"), 0);
    assert_eq!(server.http(WRITE, &["Origin: http://localhost", "Sec-Fetch-Site: same-origin"], JOB).status, 200);
}

#[test]
fn a_name_that_a_stranger_points_at_this_machine_is_refused() {
    let server = start_with(Config { allow_hosts: vec!["Queue.example".into()], ..config() });
    for host in ["other.example", "other.example:8875", "127.0.0.1.other.example", "localhost.example", "other", "a b"]
    {
        let headers = [format!("Host: {host}"), format!("Origin: http://{host}")];
        server.http(WRITE, &[&headers[0], &headers[1]], JOB).assert_refused(403, "NOPERM");
    }
    for host in ["localhost:8875", "127.0.0.1:8875", "[::1]:8875", "app.localhost", "queue.example:80"] {
        assert_eq!(server.http(WRITE, &[&format!("Host: {host}")], JOB).status, 200, "{host}");
    }
}

#[test]
fn an_allowed_origin_gets_cors_headers_on_preflights_results_and_errors() {
    let server = start_with(Config { allow_origins: vec!["https://App.example:443/".into()], ..config() });
    let origin = "Origin: https://app.example";
    let preflight = server.http("OPTIONS /v1/spaces/main/write", &[origin, "Access-Control-Request-Method: POST"], "");
    assert_contains(preflight.header("access-control-allow-headers").unwrap(), "authorization");
    for (response, status) in
        [(preflight, 204), (server.http(WRITE, &[origin], JOB), 200), (server.http(WRITE, &[origin], "{"), 400)]
    {
        assert_eq!(
            (response.status, response.header("access-control-allow-origin")),
            (status, Some("https://app.example"))
        );
    }
    server.http(WRITE, &["Origin: http://app.example"], JOB).assert_refused(403, "NOPERM");
    for given in ["app.example", "https://app.example/page", "https://*.example", "null"] {
        assert!(matches!(
            Server::bind(Config { allow_origins: vec![given.into()], ..config() }),
            Err(StartError::Origin(_))
        ));
    }
}

#[test]
fn commands_in_the_body_of_an_http_request_never_run() {
    let server = start();
    let body = format!("\r\nWRITE main smuggled {{}}\r\n{}", command("WRITE main smuggled {}"));
    let long = format!("PING /{}", "a".repeat(20_000));
    for line in ["POST /", "PING /", "*1 /", "\r\nPOST /", "\r\nPUT /", &long] {
        let mut page = server.connect();
        page.send_request(line, &["Connection: close"], &body);
        page.rest();
    }
    assert_eq!(server.count("smuggled"), 0);
}
