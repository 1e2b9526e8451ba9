//! Writes of graphs and mappings, alone or as steps of `atomic`. The engine gets only N-Triples that a worker made.

use arcstr::ArcStr;
use tupled_hub::Reply;
use tupled_model::access::{Access, Right};
use tupled_model::call::Call;
use tupled_model::entry::Entry;
use tupled_model::error::Error;
use tupled_model::json::{self, Json, write_string};
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::token::Id;
use tupled_model::type_name::is_system;

use crate::graphs::Graphs;
use crate::iri::{LONGEST_IRI, new_iri};
use crate::message::Task;
use crate::refusals::{invalid, too_much};
use crate::replies::Rendering;
use crate::syntax::{Syntax, require_size};
use crate::viewer::Viewer;

impl Graphs {
    pub async fn write(&self, mut call: Call<'static>, viewer: &Viewer) -> Reply {
        let fingerprint = call.fingerprint();
        if let Some((iri, rdf)) = self.prepare_write(&call, &viewer.access).await? {
            call = call.with(Param::Graph, iri).with(Param::Data, rdf);
            self.turns.give_way(&viewer.space).await;
        }
        let mut request = viewer.parse(&call)?;
        request.stand_for(Op::Write, fingerprint);
        drop(call);
        viewer.submit(request).await
    }

    pub async fn atomic(&self, mut call: Call<'static>, viewer: &Viewer) -> Reply {
        let fingerprint = call.fingerprint();
        let given = call.remove(Param::Steps).unwrap_or_default();
        let given = json::check(&given, json::DEEPEST).map_err(|fault| Error::from(fault).within("steps"))?;
        let (mut steps, mut renderings, mut bytes) = (Vec::new(), Vec::new(), 0);
        for (position, step) in (1..).zip(Json::new(&given).elements()) {
            let prepared = self.prepare_step(step, viewer).await;
            let (step, rendering) = prepared.map_err(|error| error.within(format_args!("step {position}")))?;
            bytes += step.len();
            require_size("the size of the steps, with their graphs as N-Triples,", bytes, viewer.hub.limits().request)?;
            steps.push(step);
            renderings.push(rendering);
            if position > viewer.hub.limits().batch {
                return Err(too_much("there are too many steps; use fewer, or raise the server's --max-batch"));
            }
        }
        let mut request = viewer.parse(&call.with(Param::Steps, format!("[{}]", steps.join(","))))?;
        request.stand_for(Op::Atomic, fingerprint);
        let Some(reply) = viewer.submit(request).await? else { return Ok(None) };
        self.render(Op::Atomic, reply, &renderings, viewer).await.map(Some)
    }

    /// Gives the step as the engine is to have it, and how its result is to be shown.
    async fn prepare_step(&self, step: Json<'_>, viewer: &Viewer) -> Result<(String, Rendering), Error> {
        let name = step.field("op").and_then(Json::string).unwrap_or_default();
        let Some(op @ (Op::Write | Op::Read | Op::Take | Op::Claim)) = Op::from_name(name.as_bytes()) else {
            return Ok((step.text().into(), Rendering::default()));
        };
        let options = members_but(step, |name| name == "op");
        let call = Call::from_json(op, "", format!("{{{options}}}").as_bytes())?;
        if op != Op::Write {
            return Ok((step.text().into(), Rendering::of(&call)?));
        }
        let Some((iri, rdf)) = self.prepare_write(&call, &viewer.access).await? else {
            return Ok((step.text().into(), Rendering::default()));
        };
        self.turns.give_way(&viewer.space).await;
        let rest = members_but(step, |name| name.eq_ignore_ascii_case("data") || name.eq_ignore_ascii_case("graph"));
        Ok((format!(r#"{{{rest},"graph":{},"data":{}}}"#, quoted(&iri), quoted(&rdf)), Rendering::default()))
    }

    /// Checks a mapping, or gives a graph's IRI and N-Triples.
    async fn prepare_write(&self, call: &Call<'_>, access: &Access) -> Result<Option<(String, String)>, Error> {
        let (type_name, data) = (call.get(Param::Type).unwrap_or_default(), call.get(Param::Data));
        access.require(Right::Write)?;
        access.require_type(type_name)?;
        let Some(syntax) = call.get(Param::Format).map(Syntax::from_option).transpose()? else {
            if type_name == "sys.mapping" {
                self.check_mapping(data.unwrap_or_default()).await?;
            }
            return Ok(None);
        };
        if is_system(type_name) {
            return Err(invalid("types under sys are configuration, and cannot be graphs"));
        }
        let iri = call.get(Param::Graph).map_or_else(|| new_iri(access, "urn:uuid:"), String::from);
        access.require_graph(&iri)?;
        let data = data.ok_or_else(|| invalid("write needs data, the RDF text"))?;
        let rdf = self.parse_documents(&iri, vec![(Some(syntax), data.into())], 0).await?;
        Ok(Some((iri, rdf)))
    }

    /// The N-Triples of a graph made of these documents. One with no syntax is already stored.
    pub async fn parse_documents(
        &self,
        iri: &str,
        documents: Vec<(Option<Syntax>, ArcStr)>,
        salt: u64,
    ) -> Result<String, Error> {
        if iri.len() > LONGEST_IRI {
            return Err(invalid(format!("graph: an IRI is at most {LONGEST_IRI} bytes long")));
        }
        let (syntaxes, texts) = documents.into_iter().unzip();
        let done = self.documents.run(Task::Parse { iri: iri.into(), syntaxes, salt }, texts, None).await;
        let about_iri = |error: &Error| error.message.starts_with("graph: ");
        let mut done = done.map_err(|error| if about_iri(&error) { error } else { error.within("the RDF") })?;
        Ok(done.texts.pop().unwrap_or_default())
    }

    /// An `update` that may change a mapping's query.
    pub async fn patch(&self, call: &Call<'_>, viewer: &Viewer) -> Reply {
        let (request, id) = (viewer.parse(call)?, Id::parse(call.get(Param::Id).unwrap_or_default()));
        let is_mapping = |entry: &Entry| entry.type_name == "sys.mapping" && entry.is_open_to(&viewer.access);
        if viewer.hub.with_space(&viewer.space, |space, _| space.get(id).is_some_and(is_mapping))?.0 {
            self.check_mapping(call.get(Param::Patch).unwrap_or_default()).await?;
        }
        viewer.submit(request).await
    }

    /// Data with no `construct` is left for the engine to refuse.
    async fn check_mapping(&self, data: &str) -> Result<(), Error> {
        let Ok(data) = json::check(data, json::DEEPEST) else { return Ok(()) };
        let Some(construct) = Json::new(&data).field("construct").and_then(Json::string) else { return Ok(()) };
        let checked = self.documents.run(Task::CheckMapping, vec![construct.as_ref().into()], None).await;
        checked.map(drop).map_err(|error| error.within("sys.mapping: construct"))
    }
}

/// An object's members as JSON text, without its braces.
fn members_but(object: Json<'_>, left_out: impl Fn(&str) -> bool) -> String {
    let kept = object.members().filter(|(name, _)| !left_out(&name.string().unwrap_or_default()));
    kept.map(|(name, value)| format!("{}:{}", name.text(), value.text())).collect::<Vec<_>>().join(",")
}

fn quoted(text: &str) -> String {
    let mut out = Vec::new();
    write_string(text, &mut out);
    String::from_utf8(out).expect("JSON is UTF-8")
}
