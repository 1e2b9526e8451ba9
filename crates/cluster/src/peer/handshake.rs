//! How two nodes prove to each other that they know the secret, without sending it.

use std::io;

use bytes::Bytes;
use ring::hmac;
use tokio::io::{AsyncBufReadExt, AsyncReadExt};
use tokio::time::timeout;
use tupled_model::error::clip;

use super::Connection;
use crate::holdings::{Held, Holdings};
use crate::wire::{Wire, wire_enum, wire_struct};

pub(super) const PATH: &str = "/v1/cluster/peer";
pub(super) const PROTOCOL: &str = "tupled-cluster/2";

const LARGEST_HEAD: u64 = 8 << 10;

/// Whom the caller means to reach: a cluster, and a node of it. With none, it may only ask who is there.
pub(super) type Addressee = Option<(u64, u64)>;

struct Greeting {
    nonce: Bytes,
    to: Addressee,
    proof: Bytes,
    held: Held,
}

enum Verdict {
    Welcome(Bytes, Held),
    Refused(String),
}

wire_struct!(Greeting: nonce, to, proof, held);
wire_enum!(Verdict: 0 => Welcome(proof, held), 1 => Refused(reason));

pub(crate) struct Secret(hmac::Key);

/// The reason, unlike a broken connection, is worth showing to whoever runs the cluster.
pub(super) fn refusal(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, reason.into().replace(char::is_control, " "))
}

fn nonce() -> io::Result<Bytes> {
    let mut bytes = vec![0; 16];
    getrandom::fill(&mut bytes).map_err(|fault| io::Error::other(fault.to_string()))?;
    Ok(bytes.into())
}

/// The side is part of it, so that neither's proof can be played back as the other's.
fn transcript(is_caller: bool, challenge: &Bytes, nonce: &Bytes, to: Addressee) -> Vec<u8> {
    [PROTOCOL.into(), is_caller.encode(), challenge.encode(), nonce.encode(), to.encode()].concat()
}

impl Secret {
    pub fn new(secret: &[u8]) -> Secret {
        Secret(hmac::Key::new(hmac::HMAC_SHA256, secret))
    }

    fn sign(&self, transcript: &[u8]) -> Bytes {
        Bytes::copy_from_slice(hmac::sign(&self.0, transcript).as_ref())
    }

    /// The caller's side, from the HTTP request on.
    pub(super) async fn greet(
        &self,
        link: &mut Connection,
        host: &str,
        from: u64,
        to: Addressee,
        holdings: &Holdings,
    ) -> io::Result<()> {
        let headers = format!("Host: {host}\r\nConnection: upgrade\r\nUpgrade: {PROTOCOL}\r\nTupled-Node: {from:016x}");
        link.writer.write(format!("GET {PATH} HTTP/1.1\r\n{headers}\r\n\r\n").as_bytes()).await?;
        timeout(link.reader.silence, read_upgrade(link)).await??;
        let (challenge, nonce) = (link.receive().await?, nonce()?);
        let proof = self.sign(&transcript(true, &challenge, &nonce, to));
        link.send(&Greeting { nonce: nonce.clone(), to, proof, held: holdings.all() }).await?;
        match link.receive().await? {
            Verdict::Refused(reason) => return Err(refusal(reason)),
            Verdict::Welcome(proof, held) => {
                hmac::verify(&self.0, &transcript(false, &challenge, &nonce, to), &proof)
                    .map_err(|_| refusal("it does not know the cluster's secret"))?;
                holdings.learn(held);
            }
        }
        link.reader.is_trusted = true;
        Ok(())
    }

    /// The called side, after the upgrade. `check` may give a reason to turn away a caller that knows the secret.
    pub(super) async fn receive(
        &self,
        link: &mut Connection,
        holdings: &Holdings,
        check: impl FnOnce(Addressee) -> Result<(), &'static str>,
    ) -> io::Result<Addressee> {
        let challenge = nonce()?;
        link.send(&challenge).await?;
        let Greeting { nonce, to, proof, held } = timeout(link.reader.silence, link.receive()).await??;
        let proved = hmac::verify(&self.0, &transcript(true, &challenge, &nonce, to), &proof);
        if proved.is_ok() {
            holdings.learn(held);
        }
        let wrong = "its secret is different; give every node the same --cluster-secret-file";
        if let Err(reason) = proved.map_err(|_| wrong).and_then(|()| check(to)) {
            link.send(&Verdict::Refused(reason.into())).await?;
            return Err(refusal(reason));
        }
        link.send(&Verdict::Welcome(self.sign(&transcript(false, &challenge, &nonce, to)), holdings.all())).await?;
        link.reader.is_trusted = true;
        Ok(to)
    }
}

async fn read_upgrade(link: &mut Connection) -> io::Result<()> {
    let (mut limited, mut head) = ((&mut link.reader.stream).take(LARGEST_HEAD), Vec::new());
    while !head.ends_with(b"\r\n\r\n") {
        if limited.read_until(b'\n', &mut head).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let head = String::from_utf8_lossy(&head).to_ascii_lowercase();
    match head.split(' ').nth(1) {
        Some("101") => return Ok(()),
        Some("401" | "404") => return Err(refusal("it is not a cluster's node; start it with --cluster")),
        _ => {}
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length:")?.trim().parse().ok());
    let mut body = Vec::new();
    limited.take(length.unwrap_or(0)).read_to_end(&mut body).await?;
    let body: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
    Err(refusal(match body["error"]["message"].as_str() {
        Some(message) => message.to_owned(),
        None => format!("it is not tupled, and answered {:?}", clip(head.lines().next().unwrap_or_default())),
    }))
}
