//! The space of an agent that reaches its server as a client.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::sync::Mutex;
use tupled_mcp::{Replying, Space};
use tupled_model::call::Call;
use tupled_model::error::refuse;

use super::folder;
use crate::connection::{Connection, Link};
use crate::failure::{Failure, Outcome};

pub struct Remote {
    connection: Connection,
    name: String,
    folder: Option<PathBuf>,
    /// With its URL. It is opened by a call, so that an agent can start before its server and be told what is wrong.
    link: Mutex<Option<(String, Link)>>,
    is_leaving: AtomicBool,
}

impl Remote {
    pub fn new(mut connection: Connection, folder: Option<PathBuf>) -> Outcome<Remote> {
        let name = connection.space_name()?;
        connection.space = Some(name.clone());
        Ok(Remote { connection, name, folder, link: Mutex::default(), is_leaving: AtomicBool::new(false) })
    }

    /// From here on, no server is started.
    pub fn begin_leaving(&self) {
        self.is_leaving.store(true, Relaxed);
    }

    pub async fn close(&self) {
        // It is locked only while a link is being opened, and then no call is under way.
        if let Some((_, link)) = self.link.try_lock().ok().and_then(|link| link.clone()) {
            link.close().await;
        }
    }

    async fn link(&self) -> Outcome<Link> {
        let mut opened = self.link.lock().await;
        let url = self.url().await?;
        if let Some((_, link)) = opened.as_ref().filter(|(known, _)| *known == url) {
            return Ok(link.clone());
        }
        let mut connection = self.connection.clone();
        connection.endpoint = connection.endpoint.at(url.clone());
        Ok(opened.insert((url, connection.open().await?)).1.clone())
    }

    async fn url(&self) -> Outcome<String> {
        let Some(path) = &self.folder else { return self.connection.endpoint.url() };
        match folder::running(path) {
            Some(url) => Ok(url),
            None if self.is_leaving.load(Relaxed) => Err(refuse!(TryAgain, "the server has stopped").into()),
            None => {
                let wanted = self.connection.endpoint.address()?;
                let started = folder::start(path, &wanted).await;
                started.map_err(|error| Failure::local(format!("cannot start a server on {}", path.display()), &error))
            }
        }
    }
}

impl Space for Remote {
    fn name(&self) -> &str {
        &self.name
    }

    fn call(&self, call: Call<'static>) -> Replying<'_> {
        Box::pin(async move {
            match self.link().await {
                Ok(link) => link.request(call).await,
                Err(Failure::Refused(error)) => Err(error),
                Err(Failure::Local(message)) => Err(refuse!(TryAgain, "{message}")),
                Err(_) => Err(refuse!(TryAgain, "the server cannot be reached")),
            }
        })
    }
}
