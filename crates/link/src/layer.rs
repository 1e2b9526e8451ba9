//! The links of all of a hub's spaces.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::RwLock;
use tokio::sync::watch;
use tupled_engine::Space;
use tupled_hub::{Hub, Inquiry, Layer, Next, Outcome, Outsider, Replying, Survey, Surveying};
use tupled_model::access::{Access, Right};
use tupled_model::call::check_space_name;
use tupled_model::entry::Entry;
use tupled_model::error::{Error, refuse};
use tupled_model::operation::Op;
use tupled_model::request::{Action, Request, Scope, Step, Write};
use tupled_model::response::{Effect, Reply, Response};
use tupled_net::Stream;

use crate::amend;
use crate::error::{Result, perishable};
use crate::follow;
use crate::manage::Command;
use crate::metadata::{self, Identity, Metadata, Private};
use crate::mirror;
use crate::options::Options;
use crate::reach;
use crate::report;
use crate::scan;
use crate::search;
use crate::sending;
use crate::settings::{LINK, Settings};
use crate::site::Site;
use crate::state::State;

/// How long adding a link waits to see it come up, so that the next call can use it.
const FIRST_DIAL: Duration = Duration::from_secs(2);

/// Attach it to its hub as the outermost layer. Its tasks end when the hub stops.
pub struct Links {
    this: Weak<Links>,
    options: Arc<Options>,
    /// Let go of when it stops, since it owns this layer.
    hub: RwLock<Option<Hub>>,
    sites: RwLock<BTreeMap<String, Arc<Site>>>,
    /// Rung when a space may have got a site.
    opened: watch::Sender<()>,
}

impl Links {
    pub fn start(hub: &Hub, options: Options) -> Arc<Links> {
        let links = Arc::new_cyclic(|this| Links {
            this: this.clone(),
            options: Arc::new(options),
            hub: RwLock::new(Some(hub.clone())),
            sites: RwLock::default(),
            opened: watch::Sender::new(()),
        });
        for name in hub.space_names() {
            let is_linked = |space: &Space| space.holds_type(LINK) || Identity::load(space, 0).is_some();
            match hub.with_space(&name, |space, _| (mirror::protect(space), is_linked(space))) {
                Ok(((true, _), _)) => mirror::release_if_orphan(hub, &name),
                Ok(((_, true), _)) => _ = links.open(&name),
                _ => {}
            }
        }
        let (hub, this) = (hub.clone(), links.clone());
        links.options.runtime.spawn(async move {
            hub.stopped().await;
            this.hub.write().take();
            let sites = std::mem::take(&mut *this.sites.write());
            sites.values().for_each(|site| site.close());
        });
        links
    }

    fn hub(&self) -> Result<Hub> {
        self.hub.read().clone().ok_or_else(stopped)
    }

    fn site(&self, space: &str) -> Option<Arc<Site>> {
        self.sites.read().get(space).cloned()
    }

    pub(crate) fn open(&self, name: &str) -> Result<Arc<Site>> {
        let hub = self.hub()?;
        let (site, _) = hub.with_space(name, |space, _| {
            if let Some(reason) = &space.read_only {
                return Err(refuse!(NoPerm, "a mirror cannot be linked: {reason}"));
            }
            Ok(self.sites.write().entry(name.into()).or_insert_with(|| Site::start(&hub, &self.options, space)).clone())
        })?;
        self.opened.send_replace(());
        site
    }

    /// Checks a space that wants to dial in. What this gives serves its stream, until the future given with it ends.
    pub fn admit<Cut: Future<Output: Send> + Send + 'static>(
        &self,
        space: &str,
        access: Arc<Access>,
    ) -> Result<impl FnOnce(Stream, Cut) + Send + use<Cut>> {
        check_space_name(space)?;
        access.require_space(space)?;
        access.require(Right::Write).or(access.require(Right::Take)).or(access.require(Right::Read))?;
        let site = self.open(space)?;
        Ok(move |stream: Stream, cut: Cut| {
            let served = site.clone().accept(stream, access);
            site.spawn(async move {
                tokio::select! {
                    _ = served => {}
                    _ = cut => {}
                }
            });
        })
    }

    /// The result is JSON. Dropping the future stops a leave where it is.
    pub async fn manage(&self, space: &str, command: Command, access: &Access) -> Result<String> {
        check_space_name(space)?;
        access.require_space(space)?;
        access.require_whole_space()?;
        let hub = self.hub()?;
        // Links that have only just been written may have no site yet.
        let (has_links, _) = hub.with_space(space, |space, _| space.holds_type(LINK))?;
        let site = if has_links { Some(self.open(space)?) } else { self.site(space) };
        let result = match (site, command) {
            (Some(site), command) => self.inside_runtime(async move { site.manage(command).await }).await?,
            (None, Command::List {}) => report::unlinked(),
            (None, Command::Confirm {}) => serde_json::json!({"ok": true}),
            (None, _) => return Err(refuse!(NotFound, "the space {space} has no links")),
        };
        Ok(result.to_string())
    }

    /// Each linked space's name, and what `link list` says of it.
    pub fn reports(&self) -> Vec<(String, serde_json::Value)> {
        let sites = self.sites.read().clone();
        sites.into_iter().map(|(name, site)| (name, site.report())).collect()
    }

    /// An embedded space's callers may have no runtime for timers.
    fn inside_runtime<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        let (runtime, mut work) = (self.options.runtime.clone(), Box::pin(work));
        std::future::poll_fn(move |context| {
            let _inside = runtime.enter();
            work.as_mut().poll(context)
        })
    }

    /// Refuses a name that no space has, and turns this space's own into `Here`.
    fn settled(&self, space: &str, scope: Scope) -> Result<Scope> {
        let Scope::Named(name) = &scope else { return Ok(scope) };
        let site = self.site(space).ok_or_else(|| reach::unknown(name, Default::default()))?;
        let named = site.state.lock().site_named(name)?;
        Ok(if named == Some(site.id()) { Scope::Here } else { scope })
    }

    async fn across(self: Arc<Self>, mut request: Request, next: Next) -> Reply {
        reach::check(&request)?;
        let scope = self.settled(next.space(), std::mem::take(&mut request.scope))?;
        match (self.site(next.space()), request.action.fetch()) {
            _ if scope.is_here() => next.run(request).await,
            (Some(site), _) if let (Op::Write, Scope::Named(name)) = (request.op, &scope) => {
                sending::write(site, name, request, next).await
            }
            _ if request.op == Op::Follow => {
                let space = next.space().to_owned();
                follow::follow(|| self.site(&space), self.opened.subscribe(), scope, request, next).await
            }
            (Some(site), Some(_)) => search::fetch(site, scope, request, next).await,
            (None, Some(_)) => next.run(request).await,
            (site, None) => scan::scan(site.as_deref(), &scope, request, next).await,
        }
    }

    /// Checks a link, and keeps its token out of its entry.
    async fn add_link(self: Arc<Self>, mut request: Request, next: Next) -> Reply {
        let hub = &next.hub;
        let Action::Step(Step::Write(write)) = &mut request.action else { return next.run(request).await };
        let (data, token) = amend::without_token(write.entry.data()).map_err(|error| error.within(LINK))?;
        let link = with_amended(write, &data, &next);
        let (checked, limits, call) = (link.clone(), *hub.limits(), next.call.clone());
        // Its patterns may have expressions to compile.
        let settings = tokio::task::spawn_blocking(move || Settings::parse(checked.data(), &call.space, &limits)).await;
        let settings = settings.map_err(|_| stopped())?.map_err(|error| error.within(LINK))?;
        self.options.address(&settings).map_err(|error| error.within(LINK))?;
        if request.txn.is_some() {
            // The engine refuses it if it has a token.
            if token.is_none() {
                write.entry = link;
            }
            return next.run(request).await;
        }
        write.entry = link.clone();
        let Some(name) = link.key() else {
            // An imported link has its key among its other members, and nothing to start.
            return match write.imported {
                Some(_) if token.is_none() => next.run(request).await,
                _ => Err(refuse!(Invalid, "{LINK}: it needs a key, which is its name")),
            };
        };
        let site = self.open(next.space())?;
        if let Some((into, _)) = &settings.mirror {
            request.access.require_space(into)?;
        }
        require_safe_forward(&site, name, &settings, token.as_deref()).await?;

        let reloading = site.reloading.lock().await;
        let mirror = settings.mirror.as_ref().filter(|_| !settings.paused).map(|(into, _)| into);
        if let Some(into) = mirror {
            hub.with_space(into, |space, _| mirror::adopt(space, &site.space, name))?.0?;
        }
        let written = match hub.submit(&site.space, request).0 {
            Outcome::Ready(reply) => reply,
            Outcome::Pending(pending) => pending.await,
        };
        let is_stored = matches!(&written, Ok(Some(Response::Written(written))) if written.effect == Effect::Stored);
        let stored = site.with_space(|space| {
            let Some(token) = token.filter(|_| is_stored) else { return };
            let old = Private::load(space, metadata::subject(name)).filter(|old| old.url == settings.url);
            let token = (!token.is_empty()).then_some(token);
            Private { url: settings.url.clone(), token, ..old.unwrap_or_default() }
                .store(space, metadata::subject(name));
        });
        if let Some(into) = mirror {
            mirror::release_if_orphan(hub, into);
        }
        drop(reloading);
        let response = hub.settle(stored?.1).await.and(written)?;
        site.reload().await?;
        let has_tried = |state: &State| {
            state.connection_of(name).is_some() || state.links.get(name).is_none_or(|link| link.problem.is_some())
        };
        if !site.is_paused() && !settings.paused {
            _ = tokio::time::timeout(FIRST_DIAL, site.until(has_tried)).await;
        }
        Ok(response)
    }

    async fn add_links_in_steps(mut request: Request, next: Next) -> Reply {
        for step in request.action.steps_mut().iter_mut().filter(|step| writes_link(step)) {
            if let Step::Write(write) = step {
                write.entry = with_amended(write, write.entry.data(), &next);
            }
        }
        next.run(request).await
    }
}

fn stopped() -> Error {
    refuse!(TryAgain, "this server has stopped serving")
}

#[inline]
fn writes_link(step: &Step) -> bool {
    matches!(step, Step::Write(write) if write.entry.type_name() == LINK)
}

/// The link that is to be stored for a write of this data.
fn with_amended(write: &Write, data: &str, next: &Next) -> Entry {
    let links = next.hub.with_space(next.space(), |space, _| metadata::entries(space, LINK, None));
    let (links, _) = links.unwrap_or_default();
    let old = links.iter().find(|link| link.key() == write.entry.key());
    write.entry.with_data(&amend::amended(data, old.map(Entry::data), write.imported.is_some()))
}

/// Refuses a forward from a disk to a space that has none. If that cannot be told yet, the link finds out as it dials.
async fn require_safe_forward(site: &Site, name: &str, settings: &Settings, token: Option<&str>) -> Result {
    let is_idle = settings.forward.is_empty() || settings.paused || site.is_paused();
    if is_idle || settings.allow_memory || !site.card.keeps_data {
        return Ok(());
    }
    let kept = site.state.lock().links.get(name).map(|link| link.private.clone());
    let kept = kept.filter(|kept| kept.url == settings.url).and_then(|kept| kept.token);
    let token = token.or(kept.as_deref()).filter(|token| !token.is_empty());
    match tokio::time::timeout(FIRST_DIAL, site.greet(name, settings, token)).await {
        Ok(Ok(other)) if !other.card.keeps_data => Err(refuse!(Conflict, "{}", perishable("the other side"))),
        _ => Ok(()),
    }
}

impl Layer for Links {
    #[inline]
    fn wants(&self, _space: &str, request: &Request) -> bool {
        (!request.scope.is_here() && request.op != Op::Query) || request.action.steps().iter().any(writes_link)
    }

    fn serve(self: Arc<Self>, request: Request, next: Next) -> Replying {
        match request.op {
            Op::Write if request.scope.is_here() => Box::pin(self.inside_runtime(self.clone().add_link(request, next))),
            Op::Atomic => Box::pin(Links::add_links_in_steps(request, next)),
            _ => Box::pin(self.inside_runtime(self.clone().across(request, next))),
        }
    }

    fn survey(
        self: Arc<Self>,
        space: &str,
        scope: &Scope,
        access: &Arc<Access>,
        inquiry: &Inquiry,
    ) -> Option<Surveying> {
        let (site, scope) = (self.site(space), self.settled(space, scope.clone()));
        let (access, inquiry) = (access.clone(), inquiry.clone());
        Some(Box::pin(self.inside_runtime(async move {
            match (site, scope?) {
                (Some(site), scope) if !scope.is_here() => site.survey(&scope, &access, inquiry).await,
                _ => Ok(Survey { here: true, ..Survey::default() }),
            }
        })))
    }

    fn outsiders(&self, space: &str, access: &Access) -> Vec<Outsider> {
        self.site(space).map(|site| site.outsiders(access)).unwrap_or_default()
    }

    fn changed(&self, space: &Space) {
        let is_alive = self.sites.read().get(space.name()).map(|site| site.notice(space));
        let dropped = (is_alive == Some(false)).then(|| self.sites.write().remove(space.name())).flatten();
        if is_alive != Some(true)
            && (dropped.is_some() || space.holds_type(LINK))
            && let Some(links) = self.this.upgrade()
        {
            let name = space.name().to_owned();
            self.options.runtime.spawn(async move {
                match dropped {
                    Some(site) => site.dissolve().await,
                    None => _ = links.open(&name),
                }
            });
        }
    }
}
