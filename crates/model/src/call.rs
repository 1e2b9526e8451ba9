//! A request as text: what every front end and client makes, before any value is understood.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::error::{Error, clip, closest, invalid};
use crate::json::{self, Json};
use crate::operation::Op;
use crate::parameter::{Kind, Param};

pub const DEFAULT_SPACE: &str = "main";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call<'a> {
    pub op: Op,
    /// Empty for `spaces`.
    pub space: Cow<'a, str>,
    values: SmallVec<[(Param, Cow<'a, str>); 4]>,
    /// A bit for each of `values`, since parsing asks for many options that are not there.
    given: u64,
    /// The one value that is not text.
    body: Option<Cow<'a, [u8]>>,
}

impl<'a> Call<'a> {
    pub fn new(op: Op, space: impl Into<Cow<'a, str>>) -> Call<'a> {
        Call { op, space: space.into(), values: SmallVec::new(), given: 0, body: None }
    }

    /// Reads the words that follow the operation's name in a RESP command.
    #[inline]
    pub fn from_words(op: Op, words: impl IntoIterator<Item = &'a [u8]>) -> Result<Call<'a>, Error> {
        let mut words = words.into_iter();
        let text = |name: &str, word: Option<&'a [u8]>| match word.map(simdutf8::compat::from_utf8) {
            Some(Ok(text)) => Ok(text),
            other => Err(not_text(op, name, other.and_then(Result::err))),
        };
        let mut call = Call::new(op, if op.has_space() { text("space", words.next())? } else { "" });
        for &param in op.describe().arguments {
            call.push(param, text(param.name(), words.next())?.into());
        }
        while let Some(name) = words.next() {
            let param = find_param(op, op.describe().options(), name)?;
            let value = match words.next() {
                Some(word) if param == Param::Body => {
                    call.add_body(word.into())?;
                    continue;
                }
                // It may be a program's raw output, and reporting a failure must always work.
                Some(word) if param == Param::Error => String::from_utf8_lossy(word),
                word => text(param.name(), word)?.into(),
            };
            call.add(param, value)?;
        }
        Ok(call)
    }

    /// Reads a JSON object of arguments and options by name, as HTTP sends it.
    pub fn from_json(op: Op, space: &str, body: &[u8]) -> Result<Call<'static>, Error> {
        // The server's own nesting limit is applied to each value, later.
        let body = json::compact(body, json::DEEPEST).map_err(|error| error.within("the body"))?;
        if !Json::new(&body).is_object() {
            return Err(invalid!("the body must be a JSON object of the arguments and options of {}", op.name()));
        }
        Ok(Call::from_members(op, space, Json::new(&body).members())?.into_owned())
    }

    pub fn from_members(
        op: Op,
        space: &'a str,
        members: impl Iterator<Item = (Json<'a>, Json<'a>)>,
    ) -> Result<Call<'a>, Error> {
        let mut call = Call::new(op, space);
        for (name, value) in members {
            let known = op.describe().arguments.iter().copied().chain(op.describe().options());
            let param = find_param(op, known, name.string().unwrap_or_default().as_bytes())?;
            let text = match (param.kind(), value.string()) {
                // Taken as not given, a client's unset variable would purge everything, or take someone else's entry.
                _ if value.is_null() && (param == Param::Pattern || (param.selects() && op.removes_or_hands_out())) => {
                    return Err(invalid!("{} is null; give it a value, or leave it out to mean any", param.name()));
                }
                _ if value.is_null()
                    && matches!(
                        (op, param),
                        (Op::Purge, Param::DryRun) | (Op::Delete, Param::IfVersion) | (_, Param::UnchangedSince)
                    ) =>
                {
                    return Err(invalid!(
                        "{} is null; give it a value, or leave it out to remove regardless",
                        param.name()
                    ));
                }
                _ if value.is_null() && !matches!(param, Param::Result | Param::Progress) => continue,
                (Kind::Bytes, text) => {
                    let bytes = text.and_then(|text| BASE64_STANDARD.decode(&*text).ok());
                    call.add_body(bytes.ok_or_else(|| invalid!("in JSON, body must be a string of base64"))?.into())?;
                    continue;
                }
                (Kind::Json, _) | (Kind::Integer | Kind::Boolean, None) => value.text().into(),
                (Kind::Duration, None) if value.is_number() => value.text().into(),
                (Kind::Integer | Kind::Boolean, Some(_)) => {
                    return Err(invalid!("{} must not be in quotes", param.name()));
                }
                (_, Some(text)) => text,
                (_, None) => return Err(invalid!("{} must be a string, not {}", param.name(), clip(value.text()))),
            };
            call.add(param, text)?;
        }
        if call.get(Param::Format).is_some()
            && let Some(rdf) = call.get(Param::Data).and_then(|data| Json::new(data).string()).map(Cow::into_owned)
        {
            call.set(Param::Data, rdf);
        }
        Ok(call)
    }

    fn add(&mut self, param: Param, value: Cow<'a, str>) -> Result<(), Error> {
        if self.get(param).is_some() {
            return Err(invalid!("{} is given twice", param.name()));
        }
        self.push(param, value);
        Ok(())
    }

    #[inline]
    fn push(&mut self, param: Param, value: Cow<'a, str>) {
        self.given |= bit(param);
        self.values.push((param, value));
    }

    fn add_body(&mut self, body: Cow<'a, [u8]>) -> Result<(), Error> {
        self.body.replace(body).map_or(Ok(()), |_| Err(invalid!("body is given twice")))
    }

    #[inline]
    pub fn body(&self) -> Option<&[u8]> {
        self.body.as_deref()
    }

    pub fn set_body(&mut self, body: impl Into<Cow<'a, [u8]>>) {
        self.body = Some(body.into());
    }

    #[inline]
    pub fn get(&self, param: Param) -> Option<&str> {
        if self.given & bit(param) == 0 {
            return None;
        }
        self.values.iter().find(|(known, _)| *known == param).map(|(_, value)| &**value)
    }

    /// False for the commonest calls, whose parsing can then skip every option.
    #[inline]
    pub fn has_options(&self) -> bool {
        self.has_other_than(&[Param::Type, Param::Data, Param::Pattern, Param::Claim])
    }

    #[inline(always)]
    pub fn has_other_than(&self, params: &[Param]) -> bool {
        params.iter().fold(self.given, |left, param| left & !bit(*param)) != 0
    }

    pub fn set(&mut self, param: Param, value: impl Into<Cow<'a, str>>) {
        self.remove(param);
        self.push(param, value.into());
    }

    #[must_use]
    pub fn with(mut self, param: Param, value: impl Into<Cow<'a, str>>) -> Call<'a> {
        self.set(param, value);
        self
    }

    pub fn remove(&mut self, param: Param) -> Option<Cow<'a, str>> {
        let position = self.values.iter().position(|(known, _)| *known == param)?;
        self.given &= !bit(param);
        Some(self.values.remove(position).1)
    }

    pub fn values(&self) -> impl Iterator<Item = (Param, &str)> {
        self.values.iter().map(|(param, value)| (*param, &**value))
    }

    /// The whole RESP command, starting with the operation's name.
    pub fn words(&self) -> impl Iterator<Item = &[u8]> + Clone {
        let arguments = self.op.describe().arguments;
        let argument = |&param| self.get(param).unwrap_or(if param == Param::Pattern { "{}" } else { "" });
        let options = self.values.iter().filter(|(param, _)| !arguments.contains(param));
        std::iter::once(self.op.name())
            .chain(self.op.has_space().then_some(&*self.space))
            .chain(arguments.iter().map(argument))
            .chain(options.flat_map(|(param, value)| [param.name(), &**value]))
            .map(str::as_bytes)
            .chain(self.body().into_iter().flat_map(|body| [Param::Body.name().as_bytes(), body]))
    }

    pub fn into_owned(self) -> Call<'static> {
        let values = self.values.into_iter().map(|(param, value)| (param, Cow::Owned(value.into_owned())));
        let body = self.body.map(|body| Cow::Owned(body.into_owned()));
        let space = Cow::Owned(self.space.into_owned());
        Call { op: self.op, space, values: values.collect(), given: self.given, body }
    }

    /// Tells a repeat from another request under the same id. It is stored, so it must never change.
    pub fn fingerprint(&self) -> u64 {
        let seed = |name: &str| name.bytes().fold(0u64, |seed, byte| seed.rotate_left(7) ^ u64::from(byte));
        let counts = |(param, value): &(Param, &str)| {
            !matches!((param, *value), (Param::Wait | Param::RequestId, _) | (Param::Pattern, "{}"))
        };
        let start = seed(self.op.name()) ^ self.body().map_or(0, |body| xxh3_64_with_seed(body, seed("body")));
        self.values().filter(counts).fold(start, |sum, (param, value)| {
            // HTTP drops the white space in JSON and RESP does not, and a repeat may come by either.
            let spaced = param.kind() == Kind::Json && value.bytes().fold(u8::MAX, u8::min) <= b' ';
            let compact = spaced.then(|| json::compact(value.as_bytes(), json::DEEPEST).ok()).flatten();
            let value = compact.as_deref().unwrap_or(value);
            sum.wrapping_add(xxh3_64_with_seed(value.as_bytes(), seed(param.name())))
        })
    }
}

#[inline(always)]
fn bit(param: Param) -> u64 {
    1 << param as u8
}

#[cold]
fn not_text(op: Op, name: &str, fault: Option<simdutf8::compat::Utf8Error>) -> Error {
    match fault {
        Some(fault) => invalid!("{name} is not UTF-8, at byte {}", fault.valid_up_to() + 1),
        None => invalid!("{name} has no value; the command is {}", synopsis(op)),
    }
}

/// How the RESP command is spelled, such as `TAKE space type pattern [option value]…`.
pub fn synopsis(op: Op) -> String {
    let space = op.has_space().then_some("space");
    let arguments: Vec<_> = space.into_iter().chain(op.describe().arguments.iter().map(|param| param.name())).collect();
    format!("{} {} [option value]...", op.name().to_ascii_uppercase(), arguments.join(" "))
}

#[inline]
fn find_param(op: Op, mut known: impl Iterator<Item = Param>, name: &[u8]) -> Result<Param, Error> {
    Param::from_name(name).filter(|named| known.any(|param| param == *named)).ok_or_else(|| {
        let name = String::from_utf8_lossy(name);
        let options: Vec<_> = op.describe().options().map(Param::name).collect();
        let mend = match closest(&name, options.iter().copied()) {
            Some(meant) => format!("did you mean {meant}?"),
            None => format!("its options are {}", options.join(", ")),
        };
        invalid!("{} has no option {:?}; {mend}", op.name(), clip(&name))
    })
}

pub fn check_space_name(name: &str) -> Result<(), Error> {
    if (1..=64).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    {
        return Ok(());
    }
    Err(invalid!("{:?} is not a space name; use 1 to 64 of A-Z, a-z, 0-9, _ and -", clip(name)))
}
