//! A certificate for loopback, a token file and a cluster's secret, in a folder of their own.

use tempfile::TempDir;
use tupled::Space;

use crate::patience::{PATIENCE, soon};
use crate::server::tupled;

/// The files are called `cert`, `key`, `tokens` and `secret`, and each token is in a file of its name.
pub struct Credentials(TempDir);

impl Credentials {
    pub fn generate() -> Credentials {
        let credentials = Credentials(tempfile::tempdir().unwrap());
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        credentials.save("cert", &made.cert.pem());
        credentials.save("key", &made.signing_key.serialize_pem());
        credentials.save("secret", "a secret of some length\n");
        credentials
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    pub fn save(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    /// `flags` go to `tupled token add`.
    pub async fn add_token(&self, name: &str, flags: &[&str]) -> String {
        let mut add = tupled();
        add.args(["token", "add", name, "--file", &self.path("tokens")]).args(flags);
        let output = soon("a token", add.output()).await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let token = str::from_utf8(&output.stdout).unwrap().trim();
        self.save(name, token);
        token.into()
    }

    /// They turn on tokens and TLS.
    pub fn server_flags(&self) -> Vec<String> {
        self.flags(&[("--auth", "tokens"), ("--tls-cert", "cert"), ("--tls-key", "key")])
    }

    /// The same for a cluster's node.
    pub fn node_flags(&self) -> Vec<String> {
        [self.server_flags(), self.flags(&[("--cluster-ca-file", "cert"), ("--cluster-secret-file", "secret")])]
            .concat()
    }

    fn flags(&self, files: &[(&str, &str)]) -> Vec<String> {
        files.iter().flat_map(|(flag, name)| [flag.to_string(), self.path(name)]).collect()
    }

    pub async fn connect(&self, url: &str, token: &str) -> Space {
        Space::builder(url).ca_file(self.path("cert")).token(token).timeout(PATIENCE).connect().await.unwrap()
    }
}
