//! `tupled import`: checks a whole file, then writes its entries in order.

mod batches;
mod json;
mod options;
mod rdf;
mod records;
mod source;

use std::path::PathBuf;

use tupled_engine::call::Call;
use tupled_engine::json::Json;
use tupled_engine::operation::Op;
use tupled_engine::parameter::Param;

use self::batches::{Step, Steps, Tally};
use self::options::WriteOptions;
use self::source::Source;
use crate::connection::{Connection, Link};
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output, progress};
use crate::signals::Signals;

const EXAMPLES: &str = "Examples:
  tupled import quakes.jsonl --type quake --key-field id
  jq -c '.items[]' page.json | tupled import - --type job --ttl 1h
  tupled import catalogue.ttl --graph https://shop.example/catalogue
  tupled import space.jsonl     # what `tupled export` wrote";

/// Write an entry for each line of JSON Lines, element of a JSON array or graph of an RDF file
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Import {
    /// The file, or - for standard input. Nothing is written unless all of it is sound. RDF ends in .ttl, .nt, .rdf,
    /// .owl, .xml, .jsonld, .trig or .nq
    file: PathBuf,
    /// The type of the new entries. Without it, JSON holds whole entries from `tupled export`, and RDF has the type graph
    #[arg(long = "type", value_name = "TYPE")]
    type_name: Option<String>,
    /// Use this field of the data as each entry's key, such as id or user.name
    #[arg(long, alias = "key_field", value_name = "FIELD", requires = "type_name")]
    key_field: Option<String>,
    /// The IRI for an RDF file's triples, apart from those in named graphs; a new one unless given
    #[arg(long, value_name = "IRI")]
    graph: Option<String>,
    #[command(flatten)]
    options: WriteOptions,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl Import {
    pub async fn run(self) -> Outcome {
        let source = Source::open(&self.file)?;
        let link = self.connection.open().await?;
        let total = self.check(&link, &source).await?;
        if total == 0 {
            output::note(&format!("{} holds no entries", source.name));
        }
        let mut tally = Tally::default();
        let written = self.write(&link, &source, total, &mut tally).await;
        if written.is_err() && tally.steps > 0 {
            output::note(&format!("only the first {} of {} were imported", tally.steps, output::entries(total)));
        }
        written?;
        output::print(&self.output.render(Json::new(&tally.to_json()), |_| tally.to_sentence()))
    }

    /// The file as `write` steps, from its start. This is the one place that knows file formats.
    fn steps(&self, source: &Source) -> Outcome<Steps> {
        let (type_name, graph) = (self.type_name.as_deref(), self.graph.as_deref());
        match rdf::syntax_of(&self.file) {
            Some(_) if self.key_field.is_some() => Err(Failure::invalid("RDF has no fields; leave out --key-field")),
            Some(syntax) => rdf::steps(source, syntax, type_name.unwrap_or("graph"), graph, &self.options),
            None if graph.is_some() => Err(Failure::invalid("--graph is for RDF, in a file such as data.ttl")),
            None => json::steps(source, type_name, self.key_field.as_deref(), &self.options),
        }
    }

    /// Counts the entries, having made sure of them as far as that can be done without writing any.
    async fn check(&self, link: &Link, source: &Source) -> Outcome<u64> {
        let bar = progress::bytes("checking", source.size);
        // Only the server can judge the members of a whole entry.
        let guarded = self.type_name.is_none() || self.options.refuse_conflicts() || has_guards(link).await;
        let (mut total, mut longest, mut deepest) = (0, 0, 0);
        let mut batches = batches::read_ahead(self.steps(source)?);
        while let Some(batch) = batches.recv().await {
            let batch = batch.map_err(|failure| failure.within(&source.name))?;
            let most = |measure: fn(&Step) -> usize| batch.iter().map(measure).max().unwrap_or(0);
            let (length, depth) = (most(|step| step.text.len()), most(|step| step.depth));
            // Only the server knows its limits, and it need only see what is larger than all that it has passed.
            if guarded || length > longest || depth > deepest {
                batches::rehearse(link, &batch).await.map_err(|failure| failure.within(&source.name))?;
                (longest, deepest) = (longest.max(length), deepest.max(depth));
            }
            total += batch.len() as u64;
            bar.set_position(batch.last().map_or(0, |step| step.end));
        }
        Ok(total)
    }

    async fn write(&self, link: &Link, source: &Source, total: u64, tally: &mut Tally) -> Outcome {
        let bar = progress::entries("importing", total);
        let mut signals = Signals::catch()?;
        let mut batches = batches::read_ahead(self.steps(source)?);
        while let Some(batch) = batches.recv().await {
            let mut writing = std::pin::pin!(async { batches::write(link, &batch?, tally).await });
            let written = tokio::select! {
                biased;
                // The batch under way is seen through, so that the count that is reported is exact.
                interrupted = signals.next() => signals.unless_interrupted(&mut writing).await.and(Err(interrupted)),
                written = &mut writing => written,
            };
            bar.inc(written.map_err(|failure| failure.within(&source.name))?);
        }
        Ok(())
    }
}

/// Whether a declared type or a rule might refuse an entry. A caller who may not look has to assume so.
async fn has_guards(link: &Link) -> bool {
    !matches!(link.count(Call::new(Op::Count, "").with(Param::Type, "sys.type,sys.rule")).await, Ok(0))
}
