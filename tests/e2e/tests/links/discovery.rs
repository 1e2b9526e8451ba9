//! mDNS is only ever used inside a network namespace of the test's own, which has no way out.

#![cfg(target_os = "linux")]

use tokio::process::Command;
use tupled_e2e::{soon, tupled};

const SCRIPT: &str = r#"
ip link set lo up && ip link add one type veth peer name two && ip address add 192.0.2.1/24 dev one &&
    ip link set one up && ip link set two up || exit 77
"$0" serve --memory --insecure --listen 192.0.2.1:7001 --announce & loud=$!
"$0" serve --memory --insecure --listen 192.0.2.1:7002 & quiet=$!
trap 'kill $loud $quiet' EXIT
"$0" write note n=1 --url tupled://192.0.2.1:7001/kitchen --timeout 30s >&2
"$0" write note n=1 --url tupled://192.0.2.1:7002/cellar --timeout 30s >&2
for attempt in $(seq 20); do
    found=$("$0" discover --wait 2s)
    case $found in *kitchen*) break ;; esac
done
echo "$found"
"#;

#[tokio::test]
async fn discover_finds_the_spaces_of_a_server_that_announces_and_of_no_other() {
    let isolated = |script| {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--net", "sh", "-c", script]).arg(tupled().as_std().get_program());
        command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").kill_on_drop(true).output()
    };
    if !isolated("ip link add one type veth peer name two").await.is_ok_and(|output| output.status.success()) {
        return eprintln!("skipped: this machine does not let a test make a network of its own");
    }
    let output = soon("discovery", isolated(SCRIPT)).await.unwrap();
    let found: Vec<serde_json::Value> =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().flatten().collect();
    let urls: Vec<_> = found.iter().map(|space| &space["url"]).collect();
    let log = String::from_utf8_lossy(&output.stderr);
    assert_eq!(urls, ["tupled://192.0.2.1:7001/kitchen", "tupled://192.0.2.1:7001/main"], "{log}");
}
