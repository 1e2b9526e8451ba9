//! How two nodes prove to each other that they know the secret, without sending it.

use std::io;

use bytes::Bytes;
use ring::hmac;
use tokio::time::timeout;
use tupled_model::error::{Code, Error};
use tupled_net::Stream;
use tupled_net::http::{self, Fault};

use super::frames::Connection;
use crate::holdings::{Held, Holdings};
use crate::wire::{Wire, wire_enum, wire_struct};

pub(crate) const PATH: &str = "/v1/cluster/peer";
pub(crate) const PROTOCOL: &str = "tupled-cluster/2";

/// Whom the caller means to reach: a cluster, and a node of it. With none, it may only ask who is there.
pub(crate) type Addressee = Option<(u64, u64)>;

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

    pub(crate) fn sign(&self, transcript: &[u8]) -> Bytes {
        Bytes::copy_from_slice(hmac::sign(&self.0, transcript).as_ref())
    }

    pub(crate) fn has_signed(&self, transcript: &[u8], proof: &[u8]) -> bool {
        hmac::verify(&self.0, transcript, proof).is_ok()
    }

    /// The caller's side, after the upgrade.
    pub(super) async fn greet(&self, link: &mut Connection, to: Addressee, holdings: &Holdings) -> io::Result<()> {
        let (challenge, nonce) = (link.receive().await?, nonce()?);
        let proof = self.sign(&transcript(true, &challenge, &nonce, to));
        link.send(&Greeting { nonce: nonce.clone(), to, proof, held: holdings.all() }).await?;
        match link.receive().await? {
            Verdict::Refused(reason) => return Err(refusal(reason)),
            Verdict::Welcome(proof, held) => {
                if !self.has_signed(&transcript(false, &challenge, &nonce, to), &proof) {
                    return Err(refusal("it does not know the cluster's secret"));
                }
                holdings.learn(held);
            }
        }
        link.reader.allow(usize::MAX);
        Ok(())
    }

    /// The called side, after the upgrade. `check` may give a reason to turn away a caller that knows the secret.
    pub(crate) async fn receive(
        &self,
        link: &mut Connection,
        holdings: &Holdings,
        check: impl FnOnce(Addressee) -> Result<(), &'static str>,
    ) -> io::Result<Addressee> {
        let challenge = nonce()?;
        link.send(&challenge).await?;
        let Greeting { nonce, to, proof, held } = timeout(link.reader.silence, link.receive()).await??;
        let is_proved = self.has_signed(&transcript(true, &challenge, &nonce, to), &proof);
        if is_proved {
            holdings.learn(held);
        }
        let wrong = "its secret is different; give every node the same --cluster-secret-file";
        if let Err(reason) = if is_proved { check(to) } else { Err(wrong) } {
            link.send(&Verdict::Refused(reason.into())).await?;
            return Err(refusal(reason));
        }
        link.send(&Verdict::Welcome(self.sign(&transcript(false, &challenge, &nonce, to)), holdings.all())).await?;
        link.reader.allow(usize::MAX);
        Ok(to)
    }
}

/// Turns a stream to a server into one between nodes.
pub(super) async fn upgrade(stream: Stream, host: &str, from: u64) -> io::Result<Stream> {
    let request = http::request("GET", host, PATH, None).header("tupled-node", format!("{from:016x}"));
    http::upgrade(stream, request, PROTOCOL).await.map_err(|fault| match fault {
        Fault::Unanswered(cause) => io::Error::other(cause),
        Fault::Refused(Error { code: Code::NoAuth | Code::NotFound, .. }) => {
            refusal("it is not a cluster's node; start it with --cluster")
        }
        Fault::Refused(error) => refusal(error.message),
        Fault::NotTupled(Some(status)) => refusal(format!("it is not tupled, and answered {status}")),
        Fault::NotTupled(None) => refusal("it is not tupled, and does not answer in HTTP"),
    })
}
