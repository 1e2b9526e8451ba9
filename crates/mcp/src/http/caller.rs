//! Which agent a request is from: by its URL, its token and its session.

use std::sync::Arc;

use axum::http::request::Parts;
use tupled_hub::Service;
use tupled_model::access::Access;
use tupled_model::call::{Call, DEFAULT_SPACE, check_space_name};
use tupled_model::error::{Error, clip, invalid, refuse};
use tupled_model::json::text::{members, quoted};
use tupled_server::{Login, form_pairs};

use super::sessions::{Sessions, Visit};
use crate::agent::{Agent, Replying, Space};
use crate::ids;
use crate::profile::Profile;

pub const SESSION_HEADER: &str = "mcp-session-id";

pub struct Caller {
    pub agent: Arc<Agent>,
    pub login: Login,
    pub session: Option<u128>,
    /// The session as its client names it.
    pub id: Option<String>,
    pub visit: Arc<Visit>,
    /// Whether the URL asks for the protocol's versions that have no sessions to be advertised.
    pub is_stateless: bool,
}

impl Caller {
    /// A request that `is_opening` gets a new session.
    pub fn of(
        head: &Parts,
        is_opening: bool,
        service: &Arc<dyn Service>,
        sessions: &Sessions,
    ) -> Result<Caller, Error> {
        let login = head.extensions.get::<Login>().cloned();
        let login = login.ok_or_else(|| refuse!(NoAuth, "the request has not been admitted"))?;
        let (access, Query { space, profile, is_stateless }) =
            (login.access()?.clone(), read_query(head.uri.query().unwrap_or_default())?);
        access.require_space(&space)?;

        // An id is a random number, and a digest that ties it to its token and URL.
        let identity = profile.identity();
        let key = |session: u128| ids::digest(session, &[&access.name, &space, &identity]);
        let spell = |session: u128| format!("{session:032x}-{:032x}", key(session));
        let unknown =
            || refuse!(NotFound, "the session has ended, or is of another token or URL; initialize a new one");
        let session = match head.headers.get(SESSION_HEADER).map(|id| id.to_str().unwrap_or_default()) {
            _ if is_opening => Some(ids::random()),
            Some(id) => {
                let session = id.split_once('-').and_then(|(number, _)| u128::from_str_radix(number, 16).ok());
                Some(session.filter(|session| spell(*session) == id).ok_or_else(unknown)?)
            }
            None => None,
        };
        let (id, visit) = (session.map(spell), sessions.visit(key(session.unwrap_or_default())));
        if visit.has_ended() {
            return Err(unknown());
        }

        let profile = session.into_iter().fold(profile, Profile::in_session);
        let space = Arc::new(Hosted { service: service.clone(), name: space, access });
        Ok(Caller {
            agent: Arc::new(Agent { profile, space, transport: "http" }),
            login,
            session,
            id,
            visit,
            is_stateless,
        })
    }
}

struct Query {
    space: String,
    profile: Profile,
    is_stateless: bool,
}

fn read_query(query: &str) -> Result<Query, Error> {
    let (mut given, mut groups) = (Vec::<(String, String)>::new(), Vec::new());
    for pair in form_pairs(query.as_bytes()) {
        let (name, value) = pair?;
        match &*name {
            "space" | "name" | "app" | "device" | "person" | "group" if value.is_empty() => {
                return Err(invalid!("{name} is empty in the URL, as from a variable that is not set"));
            }
            "group" => groups.push(quoted(&value)),
            _ if given.iter().any(|(known, _)| *known == name) => return Err(invalid!("{name} is twice in the URL")),
            "space" | "name" | "app" | "device" | "person" | "stateless" => given.push((name, value)),
            _ => {
                let name = clip(&name);
                return Err(invalid!(
                    "the URL has {name:?}, but takes only space, name, app, device, person, group and stateless"
                ));
            }
        }
    }
    let mut remove = |name| given.extract_if(.., |(known, _)| known == name).next().map(|(_, value)| value);
    let (space, name) = (remove("space").unwrap_or(DEFAULT_SPACE.into()), remove("name"));
    check_space_name(&space)?;
    let is_stateless = remove("stateless").map_or(Ok(false), |value| value.parse());
    let is_stateless = is_stateless.map_err(|_| invalid!("stateless in the URL must be true or false"))?;
    if is_stateless && name.is_none() {
        return Err(invalid!("with no session, only a name tells agents apart; add name=NAME to the URL"));
    }
    let groups = (!groups.is_empty()).then(|| ("group".to_owned(), format!("[{}]", groups.join(","))));
    let identity = members(given.into_iter().map(|(role, value)| (role, quoted(&value))).chain(groups));
    Ok(Query { space, profile: Profile::new(name.as_deref(), &identity)?, is_stateless })
}

struct Hosted {
    service: Arc<dyn Service>,
    name: String,
    access: Arc<Access>,
}

impl Space for Hosted {
    fn name(&self) -> &str {
        &self.name
    }

    fn call(&self, mut call: Call<'static>) -> Replying<'_> {
        call.space = self.name.clone().into();
        let reply = self.service.call(call, self.access.clone());
        Box::pin(async { Ok(reply.await?.map(|json| String::from_utf8_lossy(&json).into_owned())) })
    }
}
