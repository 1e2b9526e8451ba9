//! One linked space at run time: its links, its map and its tasks.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::AbortHandle;
use tupled_engine::entry::Entry;
use tupled_engine::error::Error;
use tupled_engine::space::Space;
use tupled_engine::token::Id;
use tupled_hub::Hub;
use tupled_journal::Ticket;

use crate::connection::{Connection, Traffic};
use crate::courier::Post;
use crate::handoff::Outbox;
use crate::map::{Advert, Edge, Map};
use crate::notes::{self, Identity, Note, Peer, Private, SiteId};
use crate::router::{Asked, Serving};
use crate::settings::{LINK, Settings};
use crate::wire::{Card, Frame};
use crate::{Options, Result, mirror, refuse};

/// Locks are taken in this order: the space's, `outbox`, `state`.
pub struct Site {
    pub card: Card,
    pub space: String,
    pub hub: Hub,
    pub options: Arc<Options>,
    pub outbox: Mutex<Outbox>,
    pub state: Mutex<State>,
    /// Rung when the map or a link's health changes.
    pub topology: watch::Sender<()>,
    /// Rung when the space's history moves.
    pub history: watch::Sender<()>,
    /// Rung when hand-offs are settled.
    pub settled: watch::Sender<()>,
    pub courier: Notify,
    pub paused: AtomicBool,
    pub leaving: AtomicBool,
    pub reloading: tokio::sync::Mutex<()>,
    links_changed: Notify,
    /// The next event to look at for changes to links.
    noticed: AtomicU64,
    history_id: u64,
    closed: watch::Sender<bool>,
}

#[derive(Default)]
pub struct State {
    pub links: BTreeMap<String, Link>,
    pub peers: BTreeMap<SiteId, Peer>,
    pub connections: BTreeMap<u64, Arc<Connection>>,
    pub traffic: HashMap<SiteId, Arc<Traffic>>,
    pub map: Map,
    pub last_question: u64,
    pub asked: HashMap<u64, Asked>,
    pub serving: HashMap<(SiteId, u64), Serving>,
    pub post: Post,
    /// Where a template, or failing that a type, last found something.
    pub hints: HashMap<u64, SiteId>,
    /// Entries that came for a caller whom the engine cannot name, and until when they stay.
    pub kept: HashMap<Id, Instant>,
    /// Sites that are leaving, and until when nothing is sent to them.
    pub departing: HashMap<SiteId, Instant>,
}

pub struct Link {
    pub entry: Entry,
    pub settings: Result<Arc<Settings>>,
    pub private: Private,
    /// Why it is not up. `None` until the first attempt has ended.
    pub problem: Option<Error>,
    /// It leads to this space itself, or where another link does.
    pub needless: bool,
    pub forward_problem: Option<String>,
    pub mirror_problem: Option<String>,
    tasks: Vec<AbortHandle>,
}

impl Drop for Link {
    fn drop(&mut self) {
        self.tasks.iter().for_each(AbortHandle::abort);
    }
}

impl Site {
    /// Gives the space an identity if it has none.
    pub fn start(hub: &Hub, options: &Arc<Options>, space: &mut Space) -> Arc<Site> {
        let history_id = space.history().id();
        let identity = Identity::load(space, 0).unwrap_or(Identity { id: SiteId::random(), history: history_id });
        identity.store(space, 0);
        let name = match &options.server_url {
            Some(url) => format!("{url}/{}", space.name()),
            None => format!("embedded-{}/{}", identity.id, space.name()),
        };
        let own =
            Advert { site: identity.id, version: space.now().time.0 * 1000, name: name.clone(), ..Advert::default() };
        let site = Arc::new(Site {
            card: Card { id: identity.id, name, keeps_data: space.keeps_data() },
            space: space.name().into(),
            hub: hub.clone(),
            options: options.clone(),
            outbox: Mutex::new(Outbox::recover(identity.id, space)),
            state: Mutex::new(State {
                peers: Peer::load_all(space).into_iter().map(|(id, peer)| (SiteId(id), peer)).collect(),
                map: Map { own, ..Map::default() },
                last_question: notes::random() >> 1,
                ..State::default()
            }),
            topology: watch::Sender::new(()),
            history: watch::Sender::new(()),
            settled: watch::Sender::new(()),
            courier: Notify::new(),
            paused: AtomicBool::new(identity.history != history_id),
            leaving: AtomicBool::new(false),
            reloading: tokio::sync::Mutex::new(()),
            links_changed: Notify::new(),
            noticed: AtomicU64::new(space.history().kept().end),
            history_id,
            closed: watch::Sender::new(false),
        });
        if site.is_paused() {
            tracing::warn!(space = site.space, "links are {PAUSED}");
        }
        site.read_links(space);
        site.spawn(site.clone().run_courier());
        site.spawn(site.clone().follow_links());
        site
    }

    pub fn id(&self) -> SiteId {
        self.card.id
    }

    pub fn is_paused(&self) -> bool {
        self.paused.load(Relaxed)
    }

    /// The task ends with the site.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        let mut closed = self.closed.subscribe();
        let task = async move {
            tokio::select! {
                biased;
                () = async { _ = closed.wait_for(|closed| *closed).await } => {}
                () = task => {}
            }
        };
        self.options.runtime.spawn(task).abort_handle()
    }

    pub fn close(&self) {
        self.closed.send_replace(true);
    }

    /// Ends a site whose space has been dropped.
    pub async fn dissolve(&self) {
        let links = {
            let mut state = self.state.lock();
            state.connections.values().for_each(|open| open.close(true));
            std::mem::take(&mut state.links)
        };
        let mirrors = links.values().filter_map(|link| link.settings.as_ref().ok()?.mirror.as_ref());
        mirrors.for_each(|(into, _)| mirror::release_if_orphan(&self.hub, into));
        drop(links);
        self.until(|state| state.connections.is_empty()).await;
        self.close();
    }

    /// Resolves once something holds of the links or the map.
    pub async fn until(&self, holds: impl Fn(&State) -> bool) {
        let mut topology = self.topology.subscribe();
        while !holds(&self.state.lock()) {
            _ = topology.changed().await;
        }
    }

    /// The ticket must be settled before another site is told of anything seen or done.
    pub fn with_space<T>(&self, work: impl FnOnce(&mut Space) -> T) -> Result<(T, Ticket)> {
        let (outcome, ticket) = self.hub.with_space(&self.space, |space, now| {
            space.bring_up_to(now);
            (space.history().id() == self.history_id).then(|| work(space))
        })?;
        Ok((outcome.ok_or_else(|| refuse!(NotFound, "the space {} has been dropped", self.space))?, ticket))
    }

    pub async fn durably<T>(&self, work: impl FnOnce(&mut Space) -> T) -> Result<T> {
        let (outcome, ticket) = self.with_space(work)?;
        self.hub.settle(ticket).await.map(|()| outcome)
    }

    /// Runs after every change, under the space's lock. False means that the space has been dropped.
    #[inline]
    pub fn notice(&self, space: &Space) -> bool {
        let history = space.history();
        let from = self.noticed.load(Relaxed);
        self.noticed.store(history.kept().end, Relaxed);
        if history.since(from).is_none_or(|mut events| events.any(|event| event.entry.type_name == LINK)) {
            self.links_changed.notify_one();
        }
        if self.history.receiver_count() > 0 {
            self.history.send_replace(());
        }
        history.id() == self.history_id
    }

    async fn follow_links(self: Arc<Self>) {
        loop {
            self.links_changed.notified().await;
            _ = self.reload().await;
        }
    }

    pub async fn reload(self: &Arc<Self>) -> Result {
        let _one_at_a_time = self.reloading.lock().await;
        let mirrors = self.durably(|space| self.read_links(space)).await?;
        mirrors.iter().for_each(|into| mirror::release_if_orphan(&self.hub, into));
        Ok(())
    }

    /// Starts and stops links to agree with the space's entries. Gives the mirrors of those that it stopped.
    fn read_links(self: &Arc<Self>, space: &mut Space) -> Vec<String> {
        let entries = notes::entries(space, LINK, None);
        let mut state = self.state.lock();
        let mut old = std::mem::take(&mut state.links);
        for entry in entries {
            let name = entry.labels().key.as_deref().unwrap_or_default().to_owned();
            let settings = Settings::parse(&entry.data, &self.space, self.hub.limits()).map(Arc::new);
            let url = settings.as_ref().map(|settings| settings.url.clone()).unwrap_or_default();
            let private = Private::load(space, notes::subject(&name)).filter(|private| private.url == url);
            let private = private.unwrap_or(Private { url, ..Private::default() });
            let same = |link: &Link| link.entry.data == entry.data && link.private.token == private.token;
            if old.get(&name).is_some_and(|link| same(link) && !(link.tasks.is_empty() && link.settings.is_ok())) {
                state.links.extend(old.remove_entry(&name));
                continue;
            }
            let tasks = match &settings {
                Ok(settings) if !self.is_paused() => self.start_link(&name, settings),
                _ => Vec::new(),
            };
            let problem = settings.as_ref().err().cloned();
            let (forward_problem, mirror_problem) = (None, None);
            let link =
                Link { entry, settings, private, problem, needless: false, forward_problem, mirror_problem, tasks };
            state.links.insert(name, link);
        }
        for (name, link) in &old {
            let gone = state.links.get(name).is_none_or(|new| new.private.url != link.private.url);
            for connection in state.connections.values().filter(|open| open.dialled && open.link == *name) {
                connection.close(gone);
            }
            if !state.links.contains_key(name) {
                Private::remove(space, notes::subject(name));
            }
        }
        self.advertise(&mut state);
        old.values().filter_map(|link| Some(link.settings.as_ref().ok()?.mirror.as_ref()?.0.clone())).collect()
    }

    fn start_link(self: &Arc<Self>, name: &str, settings: &Arc<Settings>) -> Vec<AbortHandle> {
        let mut tasks = vec![self.spawn(self.clone().keep_dialling(name.into(), settings.clone()))];
        if !settings.forward.is_empty() {
            tasks.push(self.spawn(self.clone().keep_forwarding(name.into(), settings.clone())));
        }
        if settings.mirror.is_some() {
            tasks.push(self.spawn(self.clone().keep_mirroring(name.into(), settings.clone())));
        }
        tasks
    }

    /// Brings this site's own advert up to date, and tells everyone who cares.
    pub fn advertise(&self, state: &mut State) {
        let edge =
            |open: &Arc<Connection>| Edge { session: open.session, peer: open.peer, permit: open.permit.clone() };
        let edges: Vec<Edge> = state.connections.values().map(edge).collect();
        let dialled =
            state.links.iter().filter(|(_, link)| !link.needless).map(|(name, link)| (link.private.peer, name));
        let guests =
            state.peers.iter().filter(|(_, peer)| peer.guest.is_some()).map(|(id, peer)| (Some(*id), &peer.name));
        let missing = dialled.chain(guests).filter(|(site, _)| !edges.iter().any(|edge| Some(edge.peer) == *site));
        let missing: Vec<_> = missing.map(|(site, name)| (site, name.clone())).collect();
        let own = &mut state.map.own;
        if (&own.edges, &own.missing) != (&edges, &missing) {
            (own.edges, own.missing, own.version) = (edges, missing, own.version.saturating_add(1));
            state.flood(vec![state.map.public_advert()], None);
        }
        self.map_changed(state);
    }

    pub fn learn(&self, adverts: Vec<Advert>, from: &Connection) {
        if !from.permit.transit {
            return;
        }
        let mut state = self.state.lock();
        let news: Vec<Advert> = adverts.into_iter().filter_map(|advert| state.map.learn(advert)).collect();
        if !news.is_empty() {
            let outbid = news.iter().any(|advert| advert.site == self.id());
            state.flood(news, (!outbid).then_some(from.session));
            self.map_changed(&mut state);
        }
    }

    fn map_changed(&self, state: &mut State) {
        let State { map, asked, serving, .. } = state;
        asked.retain(|_, asked| map.is_intact(&asked.route));
        serving.retain(|_, serving| state.connections.contains_key(&serving.session));
        self.topology.send_replace(());
        self.courier.notify_one();
    }

    /// Changes what is remembered of a neighbour.
    pub fn remember(&self, space: &mut Space, state: &mut State, id: SiteId, change: impl FnOnce(&mut Peer)) {
        let peer = state.peers.entry(id).or_default();
        change(peer);
        peer.store(space, id.0);
    }
}

pub const PAUSED: &str = "paused, because this space was restored or may have lost changes; \
    check for entries that it now has twice or not at all, then run `tupled link confirm`";

impl State {
    pub fn flood(&self, adverts: Vec<Advert>, except: Option<u64>) {
        let frame = Frame::Adverts(adverts).encode();
        let hearers = self.connections.values().filter(|open| open.permit.transit && Some(open.session) != except);
        hearers.for_each(|open| open.send(frame.clone()));
    }

    /// The connection that a link of ours has made.
    pub fn connection_of(&self, link: &str) -> Option<&Arc<Connection>> {
        self.connections.values().find(|open| open.dialled && open.link == link && !open.is_closing())
    }

    /// What people here call a site: the name of our link to it, or else its own.
    pub fn name_of(&self, site: SiteId) -> String {
        let link = self.links.iter().find(|(_, link)| !link.needless && link.private.peer == Some(site));
        link.map_or_else(|| self.own_name_of(site), |(name, _)| name.clone())
    }

    /// Servers on different machines can have one name, and then each is shown with its id.
    pub fn own_name_of(&self, site: SiteId) -> String {
        let Some(name) = self.map.name(site).or(self.peers.get(&site).map(|peer| peer.name.as_str())) else {
            return site.to_string();
        };
        let guests = self.peers.iter().filter(|(_, peer)| peer.guest.is_some()).map(|(id, peer)| (id, &peer.name));
        let mut all = self.map.others.iter().map(|(id, advert)| (id, &advert.name)).chain(guests);
        if all.any(|(id, other)| *id != site && other == name) { format!("{name} {site}") } else { name.into() }
    }

    pub fn is_departing(&self, site: SiteId) -> bool {
        self.departing.get(&site).is_some_and(|until| *until > Instant::now())
    }
}
