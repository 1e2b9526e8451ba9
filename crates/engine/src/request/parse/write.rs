//! `write` and its options, from a caller or from a rule.

use std::sync::Arc;

use super::Parser;
use crate::access::{Access, Right};
use crate::call::Call;
use crate::entry::{Graph, Labels};
use crate::error::{Error, invalid};
use crate::identity::Identity;
use crate::json;
use crate::limits::at_most;
use crate::parameter::Param;
use crate::request::values::Values;
use crate::request::{OnConflict, Write, WriteOptions};
use crate::time::Span;
use crate::type_name::check_type_name;

impl Parser {
    /// One element of a rule's `write`.
    pub(crate) fn rule_output(&mut self, call: &Call<'_>, writer: Option<&Identity>) -> Result<Write, Error> {
        let barred = [Param::Txn, Param::RequestId, Param::Imported, Param::Format, Param::Graph];
        if let Some(param) = barred.into_iter().find(|param| call.get(*param).is_some()) {
            return Err(invalid!("{} is not allowed in a rule", param.name()));
        }
        let limits = self.limits;
        let values = Values { call, limits: &limits };
        let own = self.identity(values)?;
        self.write(values, Access::full(), own.as_ref().or(writer))
    }

    pub(super) fn write(
        &mut self,
        values: Values<'_, '_>,
        access: &Access,
        writer: Option<&Identity>,
    ) -> Result<Write, Error> {
        let name = values.required(Param::Type)?;
        if name != self.type_name.as_str() || name.is_empty() {
            check_type_name(name)?;
            self.type_name = name.into();
        }
        access.require_type(name)?;
        let type_name = self.type_name.clone();
        let describes_entry = |(param, _)| !matches!(param, Param::Type | Param::Data | Param::RequestId | Param::Txn);
        if writer.is_none() && !values.call.values().any(describes_entry) {
            return Ok(Write { type_name, data: values.data(Param::Data)?.as_ref().into(), options: None });
        }
        let graph = graph(values, access)?;
        let data = if graph.is_some() { arcstr::literal!("{}") } else { values.data(Param::Data)?.as_ref().into() };
        let options = WriteOptions {
            ttl: values.span(Param::Ttl)?,
            delay: values.span(Param::Delay)?.unwrap_or_default(),
            priority: values.integer(Param::Priority, i64::MIN..=i64::MAX)?.unwrap_or(0),
            on_conflict: match values.choice(Param::OnConflict)? {
                Some("keep") => OnConflict::Keep,
                Some("error") => OnConflict::Error,
                _ => OnConflict::Replace,
            },
            labels: Labels {
                key: values.name(Param::Key)?,
                lane: values.name(Param::Lane)?,
                lane_types: values.get(Param::Lane).and_then(|_| access.type_bounds()),
                max_attempts: values.integer(Param::MaxAttempts, 0..=u32::MAX)?,
                from: writer.cloned(),
                to: values.identity(Param::To)?,
                origin: None,
                graph,
            },
            imported: values.parsed(Param::Imported, |rest| {
                access.require(Right::Admin)?;
                Ok(json::check(rest, json::DEEPEST)?.as_ref().into())
            })?,
        };
        let can_conflict = options.labels.key.is_some() || options.labels.graph.is_some() || options.imported.is_some();
        if !can_conflict && values.get(Param::OnConflict).is_some() {
            return Err(invalid!("on_conflict is about an entry with the same key, and there is no key; give one"));
        }
        let delay = options.delay;
        if let Some(ttl) = options.ttl.filter(|ttl| delay != Span::ZERO && *ttl <= delay && *ttl != Span::FOREVER) {
            return Err(invalid!(
                "the ttl of {ttl} runs from the write, so it would end before the delay of {delay} does; give a longer ttl"
            ));
        }
        Ok(Write { type_name, data, options: Some(Box::new(options)) })
    }
}

fn graph(values: Values<'_, '_>, access: &Access) -> Result<Option<Arc<Graph>>, Error> {
    match (values.get(Param::Format), values.get(Param::Graph)) {
        (None, None) => Ok(None),
        (Some(_), Some(iri)) => {
            access.require_graph(iri)?;
            let rdf = values.required(Param::Data)?;
            at_most("the graph's size in bytes", rdf.len(), values.limits.request, "--max-request")?;
            Ok(Some(Arc::new(Graph { iri: iri.into(), rdf: rdf.into() })))
        }
        _ => Err(invalid!("graph names RDF, so it goes with format, such as format turtle")),
    }
}
