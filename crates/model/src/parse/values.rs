//! Reads a call's values as what they stand for. Every refusal names the argument or option.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::access::Access;
use crate::call::Call;
use crate::entry::{Entry, State};
use crate::error::{Error, clip, invalid};
use crate::identity::Identity;
use crate::json;
use crate::limits::{Limits, at_most, check_name};
use crate::parameter::{Kind, Param};
use crate::pattern::expression::Compiling;
use crate::request::{Format, Rendering, Scope};
use crate::state::States;
use crate::template::Template;
use crate::time::{Moment, Now, Span};
use crate::token::Id;

#[derive(Clone, Copy)]
pub(super) struct Values<'a, 'c> {
    pub call: &'a Call<'c>,
    pub limits: &'a Limits,
    pub access: &'a Access,
    pub compiling: Compiling,
    /// In an `atomic`, the positions of the earlier steps that have names.
    pub steps: Option<&'a foldhash::HashMap<String, usize>>,
}

/// Callers repeat their types, templates and identities, so a parser keeps the last of each.
#[derive(Debug, Default)]
pub(super) struct Recent {
    /// A plain entry with no data.
    pub entry: Option<Entry>,
    pub template: Option<(String, Arc<Template>)>,
    identity: Option<(String, Option<Identity>)>,
}

impl<'a> Values<'a, '_> {
    #[inline]
    pub fn get(self, param: Param) -> Option<&'a str> {
        self.call.get(param)
    }

    #[inline]
    pub fn required(self, param: Param) -> Result<&'a str, Error> {
        self.get(param).ok_or_else(|| invalid!("{} needs {}", self.call.op.name(), param.name()))
    }

    #[inline]
    pub fn parsed<T>(self, param: Param, parse: impl FnOnce(&'a str) -> Result<T, Error>) -> Result<Option<T>, Error> {
        self.get(param).map(|text| parse(text).map_err(|error| error.within(param.name()))).transpose()
    }

    #[inline]
    pub fn span(self, param: Param) -> Result<Option<Span>, Error> {
        self.parsed(param, str::parse)
    }

    /// `delay` or `ready_at`; `ttl` or `expires_at`.
    pub fn moment(self, after: Param, at: Param) -> Result<Option<Moment>, Error> {
        match (self.span(after)?, self.parsed(at, |text| Now::default().parse_timestamp(text))?) {
            (Some(_), Some(_)) => Err(invalid!("give {} or {}, not both", after.name(), at.name())),
            (span, time) => Ok(span.map(Moment::After).or(time.map(Moment::Wall))),
        }
    }

    #[inline]
    pub fn lease(self) -> Result<Option<Span>, Error> {
        match self.span(Param::Lease)? {
            Some(Span::ZERO) => Err(invalid!("lease: it must be longer than 0")),
            lease => Ok(lease),
        }
    }

    #[inline]
    pub fn integer<T: TryFrom<i128> + Into<i128> + Copy>(
        self,
        param: Param,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>, Error> {
        self.parsed(param, |text| {
            let (least, most): (i128, i128) = ((*range.start()).into(), (*range.end()).into());
            let number = text.parse::<i128>().ok().or_else(|| text.strip_suffix(".0")?.parse().ok());
            let number =
                number.filter(|number| (least..=most).contains(number)).and_then(|number| T::try_from(number).ok());
            number.ok_or_else(|| invalid!("{:?} is not a whole number from {least} to {most}", clip(text)))
        })
    }

    /// `limit` or `min`.
    #[inline]
    pub fn amount(self, param: Param) -> Result<Option<usize>, Error> {
        let Some(amount) = self.integer(param, 1..=u64::MAX)? else { return Ok(None) };
        let amount = usize::try_from(amount).unwrap_or(usize::MAX);
        at_most(param.name(), amount, self.limits.batch, "--max-batch").map(|()| Some(amount))
    }

    pub fn boolean(self, param: Param) -> Result<Option<bool>, Error> {
        self.parsed(param, |text| match text {
            _ if text.eq_ignore_ascii_case("true") || text == "1" => Ok(true),
            _ if text.eq_ignore_ascii_case("false") || text == "0" => Ok(false),
            _ => Err(invalid!("{:?} is neither true nor false", clip(text))),
        })
    }

    #[inline]
    pub fn choice(self, param: Param) -> Result<Option<&'static str>, Error> {
        self.parsed(param, |text| {
            let choices = if let Kind::Choice(choices) = param.kind() { choices } else { &[] };
            let chosen = choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(text));
            chosen.ok_or_else(|| invalid!("{:?} is not one of {}", clip(text), choices.join(", ")))
        })
    }

    #[inline]
    pub fn scope(self) -> Result<Scope, Error> {
        self.get(Param::Scope).map_or(Ok(Scope::Here), |text| Scope::parse(text, self.access))
    }

    pub fn states(self) -> Result<States, Error> {
        Ok(self
            .choice(Param::State)?
            .map_or(States::Live, |name| State::from_name(name).map_or(States::All, States::Only)))
    }

    #[inline]
    pub fn name(self, param: Param) -> Result<Option<&'a str>, Error> {
        self.parsed(param, check_name)
    }

    pub fn id(self) -> Result<Id, Error> {
        self.required(Param::Id).map(Id::parse)
    }

    #[inline]
    pub fn rendering(self) -> Result<Rendering, Error> {
        let format = self.choice(Param::Format)?.map(|name| match name {
            "turtle" => Format::Turtle,
            "ntriples" => Format::NTriples,
            "rdfxml" => Format::RdfXml,
            _ => Format::JsonLd,
        });
        Ok(Rendering { format, mediation: self.boolean(Param::Mediation)? })
    }

    /// What `as` says.
    #[inline]
    pub fn caller(self, recent: &mut Recent) -> Result<Option<Identity>, Error> {
        let Some(text) = self.get(Param::As) else { return Ok(None) };
        if recent.identity.as_ref().is_none_or(|(last, _)| last != text) {
            recent.identity = Some((text.into(), self.identity(Param::As)?));
        }
        Ok(recent.identity.as_ref().and_then(|(_, identity)| identity.clone()))
    }

    pub fn identity(self, param: Param) -> Result<Option<Identity>, Error> {
        Ok(self.parsed(param, Identity::parse)?.flatten())
    }

    /// An object or an array, within the limits on an entry.
    #[inline]
    pub fn data(self, param: Param) -> Result<Cow<'a, str>, Error> {
        let text = self.required(param)?;
        let checked = || {
            let data = json::check(text, self.limits.nesting)?;
            at_most("the size in bytes", data.len(), self.limits.entry, "--max-entry")?;
            if !data.starts_with(['{', '[']) {
                return Err(invalid!(r#"it must be a JSON object or array, such as {{"value":{}}}"#, clip(&data)));
            }
            Ok(data)
        };
        checked().map_err(|error: Error| error.within(param.name()))
    }
}
