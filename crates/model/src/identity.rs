//! Who a caller says it is (`as`), and whom an entry is for (`to`).

use arcstr::ArcStr;

use crate::error::{Error, clip, invalid};
use crate::json::{self, Json};

/// From the most telling to the least.
const MEMBERS: [&str; 5] = ["instance", "device", "person", "app", "group"];
const LONGEST: usize = 4096;

/// A checked, non-empty object of identity members.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity(pub ArcStr);

/// Where entries with no `to` are filed, and every caller looks.
pub const EVERYONE: u64 = 0;

impl Identity {
    /// `None` for `{}`.
    pub fn parse(text: &str) -> Result<Option<Identity>, Error> {
        if text.len() > LONGEST {
            return Err(invalid!("an identity has at most {LONGEST} bytes"));
        }
        let text = json::check(text, 8)?;
        if !Json::new(&text).is_object() {
            return Err(invalid!(r#"it must be an object, such as {{"app":"viewer","device":"front"}}"#));
        }
        let name_like = |value: Json<'_>| value.is_string() || value.is_number();
        for (name, value) in Json::new(&text).members() {
            match name.string().as_deref() {
                Some("group") if value.is_array() && value.elements().all(name_like) => {}
                Some(name) if MEMBERS.contains(&name) && name_like(value) => {}
                Some(name) if MEMBERS.contains(&name) => {
                    return Err(invalid!("{name} must be a string, not {}", clip(value.text())));
                }
                _ => {
                    return Err(invalid!(
                        "{} is not part of an identity; use {}",
                        clip(name.text()),
                        MEMBERS.join(", ")
                    ));
                }
            }
        }
        Ok((text != "{}").then(|| Identity(text.as_ref().into())))
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    fn values(&self, member: &'static str) -> impl Iterator<Item = Json<'_>> {
        let value = Json::new(&self.0).field(member);
        value.into_iter().flat_map(|value| value.elements().chain((!value.is_array()).then_some(value)))
    }

    /// Whether `caller` has every value of this address.
    pub fn reaches(&self, caller: Option<&Identity>) -> bool {
        MEMBERS.into_iter().all(|member| {
            self.values(member)
                .all(|wanted| caller.is_some_and(|caller| caller.values(member).any(|value| value.same(wanted))))
        })
    }

    fn digests(&self) -> impl Iterator<Item = u64> {
        let of = move |(salt, member)| self.values(member).map(move |value| value.digest().wrapping_add(salt) | 1);
        (0..).step_by(2).zip(MEMBERS).flat_map(of)
    }

    /// The one route that an entry with this `to` is filed under.
    pub fn route(to: Option<&Identity>) -> u64 {
        to.and_then(|to| to.digests().next()).unwrap_or(EVERYONE)
    }

    /// Every route that an entry for this caller could be filed under, each once.
    pub fn routes(caller: Option<&Identity>) -> smallvec::SmallVec<[u64; 4]> {
        let mut routes = smallvec::smallvec![EVERYONE];
        if let Some(caller) = caller {
            routes.extend(caller.digests());
            <[u64]>::sort_unstable(&mut routes);
            smallvec::SmallVec::dedup(&mut routes);
        }
        routes
    }
}
