//! Who an agent is.

use tupled_model::error::{Error, clip, invalid};
use tupled_model::identity::Identity;
use tupled_model::json::Json;
use tupled_model::json::text::{members, plain, quoted};
use tupled_model::reader_name;

use crate::ids;

const INSTANCE: &str = "instance";
const LONGEST_NAME: usize = 128;
/// For the callers that give no name and keep no session, so that nothing tells them apart.
const GUEST: &str = "guest";

#[derive(Clone)]
pub struct Profile {
    /// Its identity's `instance`, as JSON.
    instance: Option<String>,
    /// The rest of its identity, with JSON values.
    roles: Vec<(String, String)>,
    /// Tells its presence from that of another connection under the same name. It is empty without a session.
    connection: String,
    /// Its name was made for its session, so no later agent will have it.
    is_passing: bool,
}

impl Profile {
    /// `identity` is the JSON of an `as`. The `name` takes the place of its `instance`.
    pub fn new(name: Option<&str>, identity: &str) -> Result<Profile, Error> {
        let identity = Identity::parse(identity)?;
        let given = Json::new(identity.as_ref().map_or("{}", Identity::text)).members();
        let mut roles = Vec::from_iter(given.map(|(name, value)| (plain(name), value.text().to_owned())));
        let instance = roles.extract_if(.., |(role, _)| role == INSTANCE).next().map(|(_, value)| value);
        let profile =
            Profile { instance: name.map(quoted).or(instance), roles, connection: String::new(), is_passing: false };
        let name = profile.name();
        if name.is_empty() || name.trim() != name || name.len() > LONGEST_NAME || name.contains(char::is_control) {
            let name = clip(&name);
            return Err(invalid!("{name:?} is not a name; give 1 to {LONGEST_NAME} bytes with no space around them"));
        }
        Ok(profile)
    }

    /// An agent with no name is named after its session.
    #[must_use]
    pub(crate) fn in_session(mut self, session: u128) -> Profile {
        self.connection = format!("{:08x}", ids::digest(session, &[]) as u32);
        let app = self.roles.iter().find(|(role, _)| role == "app").map(|(_, app)| plain(Json::new(app)));
        let name = format!("{}-{}", clip(app.as_deref().unwrap_or("agent")), self.connection);
        self.is_passing = self.instance.is_none();
        self.instance.get_or_insert(quoted(&name));
        self
    }

    pub(crate) fn name(&self) -> String {
        self.instance.as_deref().map_or(GUEST.into(), |instance| plain(Json::new(instance)))
    }

    pub(crate) fn is_guest(&self) -> bool {
        self.instance.is_none()
    }

    pub(crate) fn is_passing(&self) -> bool {
        self.is_passing
    }

    pub(crate) fn connection(&self) -> &str {
        &self.connection
    }

    pub(crate) fn roles(&self) -> impl Iterator<Item = (&str, String)> {
        self.roles.iter().map(|(role, value)| (role.as_str(), value.clone()))
    }

    /// Its `as`.
    pub(crate) fn identity(&self) -> String {
        members([self.instance()].into_iter().chain(self.roles()))
    }

    /// What finds it as a `holder`, whatever its roles were then.
    pub(crate) fn address(&self) -> String {
        members([self.instance()])
    }

    fn instance(&self) -> (&str, String) {
        (INSTANCE, self.instance.clone().unwrap_or_else(|| quoted(GUEST)))
    }

    /// The name of its own reader with this label. Anyone can use any agent's name, so each token has its own.
    pub(crate) fn reader(&self, label: &str) -> Result<String, Error> {
        if self.is_guest() {
            return Err(invalid!(
                "an inbox or a reader belongs to one agent, and this host has neither a name nor a session; \
                 add name=NAME to its URL, as in /mcp?name=ada"
            ));
        }
        Ok(reader_name::join("", &format!("{label}@{}", self.name())))
    }
}
