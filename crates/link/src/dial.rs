//! How a connection begins: one side dials and says hello, the other welcomes it, and the first is ready.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tupled_model::access::Access;
use tupled_model::error::{Code, Error, refuse};
use tupled_net::Stream;
use tupled_net::frames::Frames;

use crate::connection::Terms;
use crate::error::Result;
use crate::greeting::{Greeted, LONGEST_NAME, write};
use crate::map::MOST_SITES;
use crate::metadata::{self, Metadata};
use crate::permit::Permit;
use crate::settings::Settings;
use crate::site::{PAUSED, Site};
use crate::state::State;
use crate::wire::{Frame, News, SILENCE, malformed};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const LARGEST_HELLO: usize = 128 << 10;

impl Site {
    pub async fn keep_dialling(self: Arc<Self>, name: String, settings: Arc<Settings>) {
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            let (Ok(problem) | Err(problem)) = self.dial(&name, &settings).await;
            if began.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            {
                let mut state = self.state.lock();
                let Some(link) = state.links.get_mut(&name) else { return };
                if link.problem.as_ref() != Some(&problem) {
                    tracing::warn!(space = self.space, link = ?name, problem = ?problem.message, "a link is down");
                }
                link.needless = problem.code == Code::Conflict;
                link.problem = Some(problem);
                self.advertise(&mut state);
            }
            tokio::time::sleep(pause.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// Makes a connection, and says how it ended.
    async fn dial(self: &Arc<Self>, name: &str, settings: &Settings) -> Result<Error> {
        let token = self.state.lock().links.get(name).and_then(|link| link.private.token.clone());
        let Greeted { frames, session, card, permit, adverts } = self.greet(name, settings, token.as_deref()).await?;
        let terms = Terms { session, peer: card.id, link: name.into(), dialled: true, permit, trusted: true };
        let open = self.with_space(|space| {
            let mut state = self.state.lock();
            let rank = |name: &str| state.links.get(name).map(|link| link.entry.id);
            let twins = state.connections.values().filter(|open| open.dialled && open.peer == card.id);
            for twin in twins.filter(|twin| twin.link != name && !twin.is_closing()) {
                if rank(&twin.link) < rank(name) {
                    return Err(refuse!(Conflict, "it is a duplicate of the link {}; remove one of them", twin.link));
                }
                twin.close(false);
            }
            let link = state.links.get_mut(name).ok_or_else(|| refuse!(NotFound, "the link has been removed"))?;
            (link.private.peer, link.problem, link.needless) = (Some(card.id), None, false);
            link.private.store(space, metadata::subject(name));
            self.remember(space, &mut state, card.id, |peer| {
                (peer.name, peer.link, peer.keeps_data) = (card.name, Some(name.into()), card.keeps_data)
            });
            let open = self.register(&mut state, terms);
            self.advertise(&mut state);
            open.connection.send(Frame::Ready(whole_map(&state, &open.connection.permit)).encode());
            self.learn(&mut state, &adverts, &open.connection);
            Ok(open)
        });
        let open = open?.0?;
        tracing::info!(space = self.space, link = ?name, "a link is up");
        // It outlives this task, so that a link that is removed can still say so.
        let (ended, end) = tokio::sync::oneshot::channel();
        self.spawn(async move { _ = ended.send(open.run(frames).await) });
        Ok(end.await.unwrap_or_else(|_| refuse!(TryAgain, "this space has stopped")))
    }

    /// Serves a space that has dialled in, until the connection ends.
    pub async fn accept(self: Arc<Self>, stream: Stream, access: Arc<Access>) -> Result {
        let mut frames = Frames::new(stream, LARGEST_HELLO, SILENCE);
        let (hello, _) = Frame::read(&mut frames.reader).await?;
        frames.reader.allow(self.largest_frame());
        let Frame::Hello { card, link, session, share, allow_memory } = hello else {
            return Err(malformed());
        };
        if card.name.len().max(link.len()) > LONGEST_NAME {
            return Err(malformed());
        }
        let permit = Permit::of(&access, share, allow_memory);
        let refusal = self.durably(|_| {
            let state = self.state.lock();
            let guests = state.peers.values().filter(|peer| peer.guest.is_some()).count();
            let full = guests.max(state.connections.len()) >= MOST_SITES && !state.peers.contains_key(&card.id);
            (self.is_paused().then(|| format!("its links are {PAUSED}")))
                .or(full.then(|| format!("it has {MOST_SITES} links, which is the most that a space can")))
        });
        if let Some(reason) = refusal.await? {
            return write(&mut frames, &Frame::Unwelcome(reason)).await;
        }
        let (adverts, told) = {
            let state = self.state.lock();
            let versions = state.map.adverts().map(|advert| (advert.site, advert.version));
            (whole_map(&state, &permit), BTreeMap::from_iter(versions))
        };
        write(&mut frames, &Frame::Welcome { card: self.card.clone(), permit: permit.clone(), adverts }).await?;
        let Frame::Ready(theirs) = Frame::read(&mut frames.reader).await?.0 else {
            return Err(malformed());
        };
        let trusted = access.require_whole_space().is_ok();
        let terms =
            Terms { session, peer: card.id, link: link.clone(), dialled: false, permit: permit.reversed(), trusted };
        let (open, _) = self.with_space(|space| {
            let mut state = self.state.lock();
            if card.id == self.id() || state.connections.contains_key(&session) {
                return Err(malformed());
            }
            state
                .connections
                .values()
                .filter(|old| !old.dialled && old.peer == card.id)
                .for_each(|old| old.close(false));
            // A server that keeps nothing comes back as a new space, and the old one is not to be expected.
            let namesakes = state
                .peers
                .iter()
                .filter(|(_, peer)| peer.name == card.name && peer.guest.is_some() && !peer.keeps_data);
            let away =
                namesakes.map(|(id, _)| *id).filter(|id| state.connections.values().all(|open| open.peer != *id));
            for id in away.collect::<Vec<_>>() {
                self.remember(space, &mut state, id, |peer| peer.guest = None);
            }
            self.remember(space, &mut state, card.id, |peer| {
                (peer.name, peer.guest, peer.keeps_data) = (card.name, Some(link), card.keeps_data)
            });
            let open = self.register(&mut state, terms);
            // Whatever was learnt since the welcome has not been passed on to this neighbour.
            self.tell(&state, &open.connection, |advert| told.get(&advert.site) != Some(&advert.version));
            self.learn(&mut state, &theirs, &open.connection);
            self.advertise(&mut state);
            Ok(open)
        })?;
        Err(open?.run(frames).await)
    }
}

fn whole_map(state: &State, permit: &Permit) -> News {
    let adverts = state.map.adverts().filter(|_| permit.transit);
    Vec::from_iter(adverts.map(|advert| advert.whole().encode())).concat().into()
}
