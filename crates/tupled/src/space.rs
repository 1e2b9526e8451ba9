//! The handle on a space: a client, with a space's name and a caller's identity.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use tokio::sync::oneshot;
use tupled_model::call::{Call, DEFAULT_SPACE, check_space_name};
use tupled_model::error::clip;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use crate::call_state::{Report, Resend};
use crate::client::{Backend, Client};
use crate::encode::to_json;
use crate::error::{Code, Error, Result};
use crate::identity::Identity;
use crate::payload::Payload;

/// A tuple space. Clones are cheap and share its connections.
#[derive(Clone)]
pub struct Space(Arc<View>);

struct View {
    client: Arc<Client>,
    /// `None` if nobody named it, which means `main`.
    name: Option<String>,
    identity: Identity,
}

impl Space {
    pub(crate) fn new(backend: Backend, name: Option<String>, identity: Identity) -> Space {
        Space(Arc::new(View { client: Arc::new(Client::new(backend)), name, identity }))
    }

    #[cfg(any(feature = "links", feature = "rdf"))]
    pub(crate) fn backend(&self) -> &Backend {
        &self.0.client.backend
    }

    /// An entry's `error` is shown to every reader, so the access token must not get into it.
    pub(crate) fn without_token(&self, text: &str) -> String {
        self.0.client.token().map_or_else(|| text.to_owned(), |token| text.replace(token, "[token]"))
    }

    /// The space's name.
    pub fn name(&self) -> &str {
        self.0.name.as_deref().unwrap_or(DEFAULT_SPACE)
    }

    /// Another space on the same server, in the same folder or in the same memory. Closing either closes both.
    pub fn with_name(&self, name: impl Into<String>) -> Result<Space> {
        let name = name.into();
        check_space_name(&name)?;
        Ok(Space(Arc::new(View { client: self.0.client.clone(), name: Some(name), identity: self.0.identity.clone() })))
    }

    /// This space as seen by another caller: an object with any of `instance`, `app`, `device`, `person` and `group`.
    ///
    /// ```
    /// # use serde_json::{Value, json};
    /// # tupled::example(async |space| {
    /// space.write("slide", json!({"page": 7})).to(json!({"device": "front"})).await?;
    /// assert!(space.read::<Value>("slide").wait("0").await?.is_none());
    ///
    /// let front = space.with_identity(json!({"device": "front"}))?;
    /// assert_eq!(front.read::<Value>("slide").await?.data["page"], 7);
    /// # Ok(()) });
    /// ```
    pub fn with_identity(&self, identity: impl Serialize) -> Result<Space> {
        let identity = Identity::parse(identity, "the identity")?;
        Ok(Space(Arc::new(View { client: self.0.client.clone(), name: self.0.name.clone(), identity })))
    }

    /// Runs an operation by its name, with an object of its arguments and options as HTTP takes them. It gives the
    /// result as JSON text, or `None` for no match.
    ///
    /// It resends and cancels as the typed methods do, but waits only if given `wait`, and renews nothing.
    ///
    /// ```
    /// # use serde_json::json;
    /// # tupled::example(async |space| {
    /// space.run("write", json!({"type": "point", "data": [3, 4], "ttl": "5m"})).await?;
    /// assert_eq!(space.run("count", json!({"type": "point"})).await?.unwrap(), r#"{"count":1}"#);
    /// # Ok(()) });
    /// ```
    pub async fn run(&self, operation: &str, arguments: impl Serialize) -> Result<Option<String>> {
        let unknown = || Error::invalid(format!("there is no operation {:?}", clip(operation)));
        let op = Op::from_name(operation.as_bytes()).ok_or_else(unknown)?;
        self.request(Call::from_json(op, "", to_json("the arguments", arguments)?.as_bytes())?).await
    }

    /// As [`Space::run`]. A call whose space is empty goes to this one.
    #[doc(hidden)]
    pub async fn request(&self, call: Call<'static>) -> Result<Option<String>> {
        self.exchange(Box::new(call), Resend::Usual, |reply| Ok(reply.map(Payload::into_text))).await
    }

    /// As [`Space::request`], but it goes on for as long as the server is away or has no room.
    #[doc(hidden)]
    pub async fn insist(&self, call: Call<'static>, report: Report) -> Result<Option<String>> {
        self.exchange(Box::new(call), Resend::Always(report), |reply| Ok(reply.map(Payload::into_text))).await
    }

    /// Gives dropped calls, claims and transactions up to 5 s to tell the space, then closes it for every clone.
    /// Waits and later calls get `INVALID`.
    ///
    /// Call it before the program ends, or an entry that a dropped `take` had just got may be lost.
    pub async fn close(&self) {
        self.0.client.close().await;
    }

    /// Starts work that [`Space::close`] waits for.
    pub(crate) fn start_cleanup(&self, cleanup: impl Future<Output = ()> + Send + 'static) {
        self.0.client.cleanups.start(cleanup);
    }

    /// Runs work that goes on even if its caller does not wait for it.
    pub(crate) async fn run_to_the_end<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let (caller, result) = oneshot::channel();
        self.start_cleanup(async move { drop(caller.send(work.await)) });
        result.await.unwrap_or_else(|_| Err(Error::new(Code::InDoubt, "the runtime stopped during the request")))
    }

    /// For destructors. If the call fails, a lease or a `ttl` does the same work later.
    pub(crate) fn send_later(&self, call: Call<'static>) {
        let space = self.clone();
        self.start_cleanup(async move { drop(space.exchange(Box::new(call), Resend::Usual, Ok).await) });
    }

    /// If `accept` refuses the result, the call is cancelled, which puts back what it took.
    pub(crate) async fn exchange<T>(
        &self,
        mut call: Box<Call<'static>>,
        resend: Resend,
        accept: impl FnOnce(Option<Payload>) -> Result<T>,
    ) -> Result<T> {
        self.complete(&mut call)?;
        self.0.client.exchange(call, resend, accept).await
    }

    /// Adds the space and the caller.
    fn complete(&self, call: &mut Call<'static>) -> Result<()> {
        let View { name, identity, .. } = &*self.0;
        if call.space.is_empty() && call.op.has_space() {
            if call.op == Op::Drop && name.is_none() {
                return Err(Error::invalid("drop needs its space named; end the URL with the name, such as /main"));
            }
            call.space = self.name().to_owned().into();
        }
        // Another process must be able to repeat a claim that has the caller's own id, with the same arguments.
        let is_holder = call.op == Op::Claim && call.get(Param::RequestId).is_none();
        let caller = if is_holder { Some(&identity.holder) } else { identity.caller.as_ref() };
        if let (Some(caller), None) = (caller, call.get(Param::As)) {
            call.set(Param::As, caller.clone());
        }
        if let Some(error) = call.get(Param::Error).map(|error| self.without_token(error)) {
            call.set(Param::Error, error);
        }
        Ok(())
    }
}

impl fmt::Debug for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Space").field("name", &self.name()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn calls_can_move_between_threads() {
        let task = tokio::spawn(async {
            let space = Space::connect("nonsense").await?;
            space.run("stats", serde_json::json!({})).await?;
            space.close().await;
            Ok::<_, Error>(())
        });
        assert_eq!(task.await.unwrap().unwrap_err().code(), Code::Invalid);
    }
}
