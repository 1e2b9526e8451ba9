//! Reaches a link's other side and says hello.

use tokio::io::AsyncWriteExt;
use tokio::time::timeout;
use tupled_model::error::{Code, Error, refuse};

use crate::error::Result;
use crate::http;
use crate::map::Advert;
use crate::metadata;
use crate::permit::{Bounds, Permit};
use crate::settings::Settings;
use crate::site::Site;
use crate::transport::Stream;
use crate::wire::{Card, Frame, SILENCE, malformed};

pub const LONGEST_NAME: usize = 1024;

/// The other side has welcomed us, and waits to hear that we are ready.
pub struct Greeted {
    pub stream: Stream,
    pub session: u64,
    pub card: Card,
    pub permit: Permit,
    pub adverts: Vec<Advert>,
}

impl Site {
    /// Tries each of the URL's hosts in turn.
    pub async fn greet(&self, name: &str, settings: &Settings, token: Option<&str>) -> Result<Greeted> {
        // Nobody may learn an identity that a crash could still take back.
        self.durably(|_| ()).await?;
        let target = (self.options.dialer)(&settings.url, settings.ca_file.as_deref())?;
        let mut problem = refuse!(Invalid, "the URL names no host");
        for host in &target.hosts {
            let upgrade = async { http::upgrade((target.open)(host).await?, host, &target.space, token).await };
            let greeted = match timeout(SILENCE, upgrade).await {
                Ok(Ok(stream)) => self.say_hello(stream, name, settings).await,
                Ok(Err(error)) if error.code == Code::NoAuth && token.is_none() => {
                    Err(refuse!(NoAuth, "the other side needs a token; add the link again with --token-file"))
                }
                Ok(Err(error)) if error.code == Code::NoAuth => Err(refuse!(
                    NoAuth,
                    "the other side does not know the link's token; add the link again with a new one"
                )),
                Ok(Err(error)) if error.code == Code::NotFound => {
                    Err(refuse!(Invalid, "the server at {host} is of an incompatible version that has no links"))
                }
                Ok(Err(error)) => Err(Error { message: format!("{:.400}", error.message), ..error }),
                Err(_) => Err(refuse!(TryAgain, "{host} did not answer within {} s", SILENCE.as_secs())),
            };
            match greeted {
                Err(error) if matches!(error.code, Code::TryAgain | Code::InDoubt) => problem = error,
                settled => return settled,
            }
        }
        Err(problem)
    }

    async fn say_hello(&self, mut stream: Stream, name: &str, settings: &Settings) -> Result<Greeted> {
        let (card, session, share) = (self.card.clone(), metadata::random(), settings.share.clone());
        let allow_memory = settings.allow_memory;
        let hello = Frame::Hello { card, link: name.into(), session, share: share.clone(), allow_memory };
        write(&mut stream, &hello).await?;
        match Frame::read(&mut stream, self.largest_frame()).await?.0 {
            Frame::Welcome { card, .. } if card.id == self.id() => {
                Err(refuse!(Conflict, "it leads to this space itself, or to a copy of its data; remove the link"))
            }
            Frame::Welcome { card, mut permit, adverts } if card.name.len() <= LONGEST_NAME => {
                permit.bounds.narrow(&Bounds { types: share, graphs: None });
                permit.allow_memory = allow_memory;
                Ok(Greeted { stream, session, card, permit, adverts })
            }
            Frame::Unwelcome(reason) => Err(refuse!(NoPerm, "the other side says: {reason:.400}")),
            _ => Err(malformed()),
        }
    }
}

pub async fn write(stream: &mut Stream, frame: &Frame) -> Result {
    let written = timeout(SILENCE, async { stream.write_all(&frame.encode()).await.and(stream.flush().await) }).await;
    written.ok().and_then(|outcome| outcome.ok()).ok_or_else(|| refuse!(TryAgain, "the connection broke as it began"))
}
