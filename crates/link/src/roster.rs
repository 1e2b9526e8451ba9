//! Keeps a site's running links in step with its `sys.link` entries.

use std::sync::Arc;

use tokio::task::AbortHandle;
use tupled_engine::Space;
use tupled_hub::Hub;

use crate::error::Result;
use crate::metadata::{self, Metadata, Private};
use crate::mirror;
use crate::options::Options;
use crate::settings::{LINK, Settings};
use crate::site::Site;
use crate::state::Link;

impl Site {
    pub fn start(hub: &Hub, options: &Arc<Options>, space: &mut Space) -> Arc<Site> {
        let site = Site::new(hub, options, space);
        site.read_links(space);
        site.spawn(site.clone().run_courier());
        site.spawn(site.clone().spread_news());
        site.spawn(site.clone().weigh_map());
        site.spawn(site.clone().follow_links());
        site
    }

    /// Ends a site whose space has been dropped.
    pub async fn dissolve(&self) {
        let links = {
            let mut state = self.state.lock();
            state.connections.values().for_each(|open| open.close(true));
            std::mem::take(&mut state.links)
        };
        links.values().filter_map(Link::mirror).for_each(|into| mirror::release_if_orphan(&self.hub, into));
        drop(links);
        self.until(|state| state.connections.is_empty()).await;
        self.close();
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
    pub fn read_links(self: &Arc<Self>, space: &mut Space) -> Vec<String> {
        let entries = metadata::entries(space, LINK, None);
        let mut state = self.state.lock();
        let mut old = std::mem::take(&mut state.links);
        for entry in entries {
            let name = entry.key().unwrap_or_default().to_owned();
            let settings = Settings::parse(entry.data(), &self.space, self.hub.limits()).map(Arc::new);
            let url = settings.as_ref().map(|settings| settings.url.clone()).unwrap_or_default();
            let private = Private::load(space, metadata::subject(&name)).filter(|private| private.url == url);
            let private = private.unwrap_or(Private { url, ..Private::default() });
            let same = |link: &Link| link.entry.data() == entry.data() && link.private.token == private.token;
            if old.get(&name).is_some_and(|link| same(link) && !(link.tasks.is_empty() && link.settings.is_ok())) {
                state.links.extend(old.remove_entry(&name));
                continue;
            }
            let tasks = match &settings {
                Ok(settings) if !self.is_paused() && !settings.paused => self.start_link(&name, settings),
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
                Private::remove(space, metadata::subject(name));
            }
        }
        self.advertise(&mut state);
        old.values().filter_map(Link::mirror).map(String::from).collect()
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
}
