//! `tupled import`: checks a whole file, then writes its entries in order.

mod batches;
mod flows;
mod format;
mod json;
mod options;
mod rdf;
mod records;
mod source;
mod step;
mod table;
mod target;
pub mod upload;

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, FromArgMatches};
use tupled_model::call::Call;
use tupled_model::json::Json;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use self::batches::Tally;
use self::flows::{Flows, Survey};
use self::format::{Format, Hints};
pub use self::json::MEMBERS;
use self::options::WriteOptions;
use self::rdf::Graphs;
use self::records::Records;
use self::source::Source;
use self::step::{Step, Steps};
pub use self::table::{MOST_COLUMNS, default_name};
use self::table::{Table, TableOptions};
use self::target::Target;
use self::upload::ServerPipe;
use crate::connection::Connection;
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output, progress};
use crate::signals::Signals;

const EXAMPLES: &str = "Examples:
  tupled import quakes.jsonl --type quake --key-field id
  tupled import parts.csv.gz --type part --text postcode
  jq -c '.items[]' page.json | tupled import - --type job --ttl 1h
  tupled import catalogue.ttl --graph https://shop.example/catalogue
  tupled import space.jsonl     # what `tupled export` wrote";

/// Write an entry for each row of CSV or TSV, line of JSON Lines, element of a JSON array or graph of an RDF file
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Import {
    /// The file, or - for standard input. It may be gzipped. Nothing is written unless all of it is sound
    file: PathBuf,
    /// What the file holds, if its name and its start do not tell
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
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
    #[command(flatten)]
    table: TableOptions,
}

/// What a first look at a file has found.
enum Content {
    Nothing,
    Json { in_arrays: bool },
    Table(Arc<Table>),
    Rdf(Graphs),
}

impl Import {
    pub async fn run(self) -> Outcome {
        let source = Source::open(&self.file)?;
        let link = self.connection.open().await?;
        self.load(source, link).await
    }

    /// As the process of an [`upload`].
    pub async fn run_for_server() -> Outcome {
        let server = ServerPipe::open();
        let outcome = async {
            let mut words = std::env::args_os().skip(2);
            let mut source = Source::open(&PathBuf::from(words.next().unwrap_or_default()))?;
            let command = Import::augment_args(clap::Command::new("import").no_binary_name(true));
            let parsed = command.try_get_matches_from(words).and_then(|matches| Import::from_arg_matches(&matches));
            let import = parsed.map_err(|error| {
                let advice = error.to_string();
                let cause = advice.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
                Failure::invalid(cause.split_whitespace().collect::<Vec<_>>().join(" "))
            })?;
            source.name = import.file.display().to_string();
            import.load(source, server).await
        };
        ServerPipe::conclude(outcome.await)
    }

    async fn load(self, source: Source, link: impl Target) -> Outcome {
        let content = self.understand(&source).map_err(|failure| failure.within(&source.name))?;
        if let Content::Table(table) = &content {
            table.notes.iter().for_each(|note| output::note(&format!("{}: {note}", source.name)));
        }
        let (total, mut flows) = self.check(&link, &source, &content).await?;
        if total == 0 {
            output::note(&format!("{} holds no entries", source.name));
        }
        let mut tally = Tally::default();
        let written = write(&link, self.steps(&source, &content)?, total, &mut flows, &mut tally).await;
        tally.notes().for_each(|note| output::note(&note));
        if written.is_err() && tally.steps > 0 {
            let which = if flows.has_reordered { "only" } else { "only the first" };
            output::note(&format!("{which} {} of {} were imported", tally.steps, output::entries(total)));
        }
        written.map_err(|failure| failure.within(&source.name))?;
        output::print(&self.output.render(Json::new(&tally.to_json()), |_| tally.to_sentence()))
    }

    /// This and [`Import::steps`] are the one place that knows file formats.
    fn understand(&self, source: &Source) -> Outcome<Content> {
        let (has_type, has_graph) = (self.type_name.is_some(), self.graph.is_some());
        let (named, has_table_options) = (Format::named(&self.file), self.table.are_given());
        let format = Format::of(source, self.format, named, &Hints { has_type, has_graph, has_table_options })?;
        let is_table = matches!(format, Format::Csv | Format::Tsv);
        let refuse = |message| Err(Failure::invalid(message));
        match format.syntax() {
            _ if has_table_options && !is_table => refuse("--text, --decimal and --header-line are for CSV and TSV"),
            Some(_) if self.key_field.is_some() => refuse("RDF has no fields; leave out --key-field"),
            Some(syntax) => Graphs::read(source, &self.file, syntax, self.graph.as_deref()).map(Content::Rdf),
            None if has_graph => refuse("--graph is for RDF; if this is RDF, name its syntax with --format"),
            None if !is_table => {
                records::is_in_arrays(source, self.format, named).map(|in_arrays| Content::Json { in_arrays })
            }
            None if !has_type => refuse("a table holds only data; give the type of its entries with --type"),
            None => {
                let table = Table::scan(source, (format == Format::Tsv).then_some(b'\t'), &self.table)?;
                Ok(table.map_or(Content::Nothing, |table| Content::Table(Arc::new(table))))
            }
        }
    }

    /// The file as `write` steps, from its start.
    fn steps(&self, source: &Source, content: &Content) -> Outcome<Steps> {
        let (type_name, key_field) = (self.type_name.as_deref(), self.key_field.as_deref());
        match content {
            Content::Nothing => Ok(Box::new(std::iter::empty())),
            Content::Json { in_arrays } => {
                let mut records = Records::new(source, *in_arrays);
                json::steps(std::iter::from_fn(move || records.next().transpose()), type_name, key_field, &self.options)
            }
            Content::Table(table) => json::steps(table.records(source), type_name, key_field, &self.options),
            Content::Rdf(graphs) => graphs.steps(type_name.unwrap_or("graph"), &self.options),
        }
    }

    /// Counts the entries and finds their flows, having made sure of them as far as that can be done without writing any.
    async fn check(&self, link: &impl Target, source: &Source, content: &Content) -> Outcome<(u64, Flows)> {
        let (bar, progress) = (progress::bytes("checking", source.size), source.progress());
        // Only the server can judge the members of a whole entry, or whether the token may use a graph.
        let is_opaque = self.type_name.is_none() || matches!(content, Content::Rdf(_));
        let guarded = is_opaque || self.options.refuse_conflicts() || has_guards(link).await;
        let (mut total, mut longest, mut deepest, mut survey) = (0, 0, 0, Survey::default());
        let mut batches = batches::read_ahead(self.steps(source, content)?);
        while let Some(batch) = batches.recv().await {
            let batch = batch.map_err(|failure| failure.within(&source.name))?;
            let most = |measure: fn(&Step) -> usize| batch.iter().map(measure).max().unwrap_or(0);
            let (length, depth) = (most(|step| step.text.len()), most(|step| step.depth));
            // Only the server knows its limits, and it need only see what is larger than all that it has passed.
            if guarded || length > longest || depth > deepest {
                batches::rehearse(link, &batch).await.map_err(|failure| failure.within(&source.name))?;
                (longest, deepest) = (longest.max(length), deepest.max(depth));
            }
            batch.iter().for_each(|step| survey.add(step));
            total += batch.len() as u64;
            bar.set_position(progress());
            link.report("checking", progress(), source.size);
        }
        Ok((total, survey.finish().map_err(|failure| failure.within(&source.name))?))
    }
}

/// Writes the steps, each as soon as its needs allow.
async fn write(link: &impl Target, steps: Steps, total: u64, flows: &mut Flows, tally: &mut Tally) -> Outcome {
    let bar = progress::entries("importing", total);
    let mut signals = Signals::catch()?;
    let mut ahead = batches::read_ahead(steps);
    loop {
        let (batch, _) = batches::next_batch(&mut std::iter::from_fn(|| flows.pop()).map(Ok))?;
        if batch.is_empty() {
            let Some(read) = ahead.recv().await else { return Ok(()) };
            read?.into_iter().for_each(|step| flows.offer(step));
            continue;
        }
        let mut written = |step: &Step, result: Json<'_>| {
            tally.add(step, result);
            flows.written(step, result);
        };
        let mut writing = std::pin::pin!(batches::write(link, &batch, &mut written));
        tokio::select! {
            biased;
            // The batch under way is seen through, so that the count that is reported is exact.
            interrupted = signals.next() => signals.unless_interrupted(&mut writing).await.and(Err(interrupted))?,
            written = &mut writing => written?,
        }
        bar.inc(batch.len() as u64);
        link.report("writing", bar.position(), total);
    }
}

/// Whether a declared type or a rule might refuse an entry. A caller who may not look has to assume so.
async fn has_guards(link: &impl Target) -> bool {
    let reply = link.request(Call::new(Op::Count, "").with(Param::Type, "sys.type,sys.rule")).await.ok().flatten();
    reply.and_then(|reply| Json::new(&reply).field("count")?.integer::<u64>()) != Some(0)
}
