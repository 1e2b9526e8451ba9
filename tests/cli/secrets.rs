//! The access token reaches the server as it was meant to, and goes nowhere else.

use std::net::TcpListener;

use crate::harness::{Ended, Running, Server};

struct Guarded {
    server: Server,
    token: String,
    _issuer: Server,
}

impl Guarded {
    fn start() -> Guarded {
        let issuer = Server::in_memory();
        let tokens = issuer.path("tokens").display().to_string();
        let token = issuer.run(&["token", "add", "root", "--file", &tokens, "--allow", "admin"]).ok().trim().to_owned();
        Guarded { server: Server::with(&["--memory", "--auth", &tokens]), token, _issuer: issuer }
    }

    fn shell(&self, script: &str) -> Ended {
        Running::start(self.server.shell(script).env("TUPLED_TOKEN", &self.token)).finish()
    }
}

#[test]
fn no_form_of_the_workers_token_reaches_an_error_or_a_result() {
    let guarded = Guarded::start();
    let leak = r#"
        echo "https://me:$TUPLED_TOKEN@host/?t=$(echo $TUPLED_TOKEN | sed s/_/%5F/)"
        echo $TUPLED_TOKEN | tr a-z A-Z | cut -c 20-
        for user in "" a ab; do printf %s "$user:$TUPLED_TOKEN" | base64 | tr -d '\n'; echo; done
        printf %s $TUPLED_TOKEN | od -An -v -tx1 | tr -s ' \n' % ; echo
        printf %s $TUPLED_TOKEN | od -An -v -tx1 | tr -d ' \n'; echo
        echo the end"#;
    guarded.server.save("leak", leak);
    let script = r#"
        for type in good bad by-hand; do tupled write $type "{}" --max-attempts 1; done >/dev/null
        tupled work good --result done --until-empty -- sh leak
        tupled work bad --until-empty -- sh -c 'sh leak >&2; false'
        claim=$(tupled claim by-hand | sed 's/.*"claim":"\([^"]*\)".*/\1/')
        tupled fail $claim --error "$(sh leak)" >/dev/null
        tupled list"#;
    let entries = guarded.shell(script).lines();
    assert_eq!(entries.len(), 3);
    for entry in entries {
        let text = entry["error"].as_str().or(entry["data"]["output"].as_str()).unwrap();
        let lines: Vec<_> = text.trim_start_matches("exit status 1: ").lines().collect();
        assert_eq!((lines[0], lines[7]), ("https://me:[token]@host/?t=tupled%5F[token]", "the end"));
        assert!(lines[1..7].iter().all(|line| line.contains("[token]") && line.len() <= 15), "{text}");
    }
}

#[test]
fn white_space_around_a_token_or_a_url_is_dropped() {
    let guarded = Guarded::start();
    for command in ["count", "link list"] {
        let script = format!("TUPLED_TOKEN=\" $TUPLED_TOKEN\r\n\" TUPLED_URL=\"$TUPLED_URL\n\" tupled {command}");
        guarded.shell(&script).json();
    }
}

#[test]
fn a_token_file_may_be_a_pipe() {
    let script = "tupled write job {} >/dev/null
        echo $TUPLED_TOKEN | TUPLED_TOKEN= tupled work job --token-file /dev/stdin --until-empty -- tupled count";
    assert_eq!(Guarded::start().shell(script).json()["count"], 1);
}

#[test]
fn a_ca_file_with_a_url_that_has_no_tls_is_refused_before_anything_is_sent() {
    let (server, listener) = (Server::in_memory(), TcpListener::bind("127.0.0.1:0").unwrap());
    listener.set_nonblocking(true).unwrap();
    let url = format!("tupled://{}", listener.local_addr().unwrap());
    server.save("ca.pem", "");
    let commands: [&[&str]; 7] = [
        &["count"],
        &["backup", "saved"],
        &["cluster", "status"],
        &["link", "list"],
        &["export"],
        &["mcp"],
        &["work", "job", "--", "true"],
    ];
    for command in commands {
        let options = ["--url", &url, "--ca-file", "ca.pem", "--timeout", "0"];
        server.run(&[&options, command].concat()).refused(2, "tupleds://");
        let mut by_variable = server.command(&[&["--url", &url, "--timeout", "0"], command].concat());
        by_variable.env("TUPLED_CA", "ca.pem").env("TUPLED_TOKEN", "precious");
        Running::start(&mut by_variable).finish().refused(2, "tupleds://");
    }
    assert!(listener.accept().is_err());
}
