//! Reaches a link's other side and says hello.

use tokio::time::timeout;
use tupled_model::error::{Code, Error, refuse};
use tupled_net::frames::Frames;
use tupled_net::http::{self, Fault};
use tupled_net::{Address, Stream};

use crate::error::Result;
use crate::metadata;
use crate::permit::{Bounds, Permit};
use crate::settings::Settings;
use crate::site::Site;
use crate::wire::{Card, Frame, News, PROTOCOL, SILENCE, malformed};

pub const LONGEST_NAME: usize = 1024;

/// The other side has welcomed us, and waits to hear that we are ready.
pub struct Greeted {
    pub frames: Frames,
    pub session: u64,
    pub card: Card,
    pub permit: Permit,
    pub adverts: News,
}

impl Site {
    /// Tries each of the URL's hosts in turn.
    pub async fn greet(&self, name: &str, settings: &Settings, token: Option<&str>) -> Result<Greeted> {
        // Nobody may learn an identity that a crash could still take back.
        self.durably(|_| ()).await?;
        let address = self.options.address(settings)?;
        let mut problem = refuse!(Invalid, "the URL names no host");
        for host in address.hosts() {
            let greeted = match timeout(SILENCE, upgrade(&address, host, token)).await {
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

    async fn say_hello(&self, stream: Stream, name: &str, settings: &Settings) -> Result<Greeted> {
        let (card, session, share) = (self.card.clone(), metadata::random(), settings.share.clone());
        let allow_memory = settings.allow_memory;
        let hello = Frame::Hello { card, link: name.into(), session, share: share.clone(), allow_memory };
        let mut frames = Frames::new(stream, self.largest_frame(), SILENCE);
        write(&mut frames, &hello).await?;
        match Frame::read(&mut frames.reader).await?.0 {
            Frame::Welcome { card, .. } if card.id == self.id() => {
                Err(refuse!(Conflict, "it leads to this space itself, or to a copy of its data; remove the link"))
            }
            Frame::Welcome { card, mut permit, adverts } if card.name.len() <= LONGEST_NAME => {
                permit.bounds.narrow(&Bounds { types: share, ..Bounds::default() });
                permit.allow_memory = allow_memory;
                Ok(Greeted { frames, session, card, permit, adverts })
            }
            Frame::Unwelcome(reason) => Err(refuse!(NoPerm, "the other side says: {reason:.400}")),
            _ => Err(malformed()),
        }
    }
}

async fn upgrade(address: &Address, host: &str, token: Option<&str>) -> Result<Stream> {
    let request = http::request("GET", host, &format!("/v1/spaces/{}/link", address.space()), token);
    http::upgrade(address.open(host).await?, request, PROTOCOL).await.map_err(|fault| match fault {
        Fault::Unanswered(cause) => refuse!(TryAgain, "the server did not answer: {cause}"),
        Fault::Refused(error) => error,
        Fault::NotTupled(_) => {
            refuse!(Invalid, "what answers at {host} is not a tupled server that has links; check the URL")
        }
    })
}

pub async fn write(frames: &mut Frames, frame: &Frame) -> Result {
    frames.writer.send(&frame.encode()).await.map_err(|_| refuse!(TryAgain, "the connection broke as it began"))
}
