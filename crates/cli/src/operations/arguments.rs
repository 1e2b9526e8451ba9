//! The table's parameters as command-line arguments, and back.

use clap::builder::{OsStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches};
use tupled_model::call::Call;
use tupled_model::operation::{Op, Operation};
use tupled_model::parameter::{Kind, Param};

use crate::failure::{Failure, Outcome};
use crate::values;

/// With one of these, `update` has something to do without a patch.
const CHANGES: [&str; 7] = ["ttl", "delay", "priority", "ready_at", "expires_at", "record_ttl", "needs"];

pub fn all(operation: &Operation) -> impl Iterator<Item = Arg> {
    let op = operation.op;
    let options = options(operation).map(move |param| option(param).help(help(op, param)));
    operation.arguments.iter().map(move |&param| positional(op, param)).chain(options)
}

/// `--as` belongs to the connection.
pub fn options(operation: &Operation) -> impl Iterator<Item = Param> {
    operation.options().filter(|&param| param != Param::As)
}

fn positional(op: Op, param: Param) -> Arg {
    let arg = Arg::new(param.name()).value_name(param.name().to_uppercase()).help(help(op, param));
    let arg = if param.kind() == Kind::Json { arg.num_args(1..).action(ArgAction::Append) } else { arg };
    match (op, param) {
        (_, Param::Pattern) => arg,
        (Op::List | Op::Count | Op::Follow, Param::Type) => arg.default_value("*"),
        (Op::Update, Param::Patch) => arg.required_unless_present_any(CHANGES),
        (Op::Renew, Param::Claim) => arg.required_unless_present_any(["txn", "progress"]).conflicts_with("txn"),
        _ => arg.required(true),
    }
}

pub fn option(param: Param) -> Arg {
    let name = param.name();
    let arg = Arg::new(name).long(name.replace('_', "-")).help(option_help(param));
    let arg = if name.contains('_') { arg.alias(name) } else { arg };
    match param.kind() {
        // It may be a program's raw output.
        Kind::Text if param == Param::Error => {
            let mended = OsStringValueParser::new().map(|word| word.to_string_lossy().into_owned());
            arg.value_name("TEXT").allow_hyphen_values(true).value_parser(mended)
        }
        Kind::Text => arg.value_name("TEXT").allow_negative_numbers(true).allow_hyphen_values(param == Param::Order),
        Kind::Bytes => arg.value_name("@FILE"),
        Kind::Json if matches!(param, Param::Needs | Param::Ids) => arg.value_name("IDS").action(ArgAction::Append),
        Kind::Json if matches!(param, Param::Result | Param::Progress) => {
            arg.value_name("VALUE").allow_negative_numbers(true)
        }
        Kind::Json => arg.value_name("JSON").action(ArgAction::Append),
        Kind::Duration => {
            let checked = |word: &str| values::duration(word).map(|_| word.to_owned());
            arg.value_name("DURATION").allow_hyphen_values(true).value_parser(checked)
        }
        Kind::Integer => {
            let checked = |word: &str| word.parse::<i128>().map(|n| n.to_string()).map_err(|_| "give a whole number");
            arg.value_name("N").allow_negative_numbers(true).value_parser(checked)
        }
        Kind::Boolean => {
            let arg = arg.value_name("BOOL").value_parser(["true", "false"]).hide_possible_values(true);
            arg.num_args(0..=1).require_equals(true).default_missing_value("true")
        }
        Kind::Choice(choices) => arg.value_name(name.to_uppercase()).value_parser(PossibleValuesParser::new(choices)),
    }
}

/// The table's words, but for where the command line does more than the operation.
fn help(op: Op, param: Param) -> String {
    match (op, param) {
        (Op::Follow, Param::Wait) => "Stop once nothing has happened for this long".into(),
        (Op::Follow, Param::Limit) => "Stop after this many events".into(),
        (Op::List, Param::Limit) => "Stop after this many entries".into(),
        (Op::Renew, Param::Claim) => {
            "The token that `claim` or `begin` returned; with --progress, TUPLED_CLAIM unless given".into()
        }
        (Op::Outcome, Param::Wait) => "How long to wait; until the job has ended unless given".into(),
        (_, Param::Wait) => "How long to wait for a match; until there is one unless given".into(),
        (_, Param::Data | Param::Pattern | Param::Patch) => {
            format!("{}. Also name=value pairs, @file, or - for standard input", param.help())
        }
        (_, Param::Steps | Param::Sparql) => format!("{}. Also @file, or - for standard input", param.help()),
        _ => option_help(param),
    }
}

fn option_help(param: Param) -> String {
    match param {
        Param::Needs => {
            "The ids of entries that must be done first: repeated, with commas, a JSON list or @file".into()
        }
        Param::Body => format!("{}, from @file, or - for standard input", param.help()),
        Param::Result | Param::Progress => {
            format!("{}. It is text if it does not parse. Also @file, or - for standard input", param.help())
        }
        _ => param.help().into(),
    }
}

pub fn call(op: Op, matches: &ArgMatches) -> Outcome<Call<'static>> {
    let operation = op.describe();
    let mut call = Call::new(op, "");
    for param in operation.arguments.iter().copied().chain(options(operation)) {
        if param == Param::Body {
            if let Some(word) = words(param, matches).pop() {
                call.set_body(values::bytes(param.name(), &word)?);
            }
            continue;
        }
        let is_rdf = param == Param::Data && matches.contains_id(Param::Format.name());
        match if is_rdf { rdf(matches).map(Some) } else { value(param, matches) }? {
            Some(value) if (op, param) == (Op::Renew, Param::Txn) => call.set(Param::Claim, value),
            Some(value) => call.set(param, value),
            None if matches!(param, Param::Pattern | Param::Patch) => call.set(param, "{}"),
            None => {}
        }
    }
    if op == Op::Renew && call.get(Param::Claim).is_none() {
        let claim = std::env::var("TUPLED_CLAIM").ok().filter(|claim| !claim.is_empty());
        let missing = || Failure::invalid("give the claim; only under `tupled work` can it be left out");
        call.set(Param::Claim, claim.ok_or_else(missing)?);
    }
    Ok(call)
}

pub fn value(param: Param, matches: &ArgMatches) -> Outcome<Option<String>> {
    let mut words = words(param, matches);
    match words.as_slice() {
        [] => Ok(None),
        _ if param == Param::Pattern => values::pattern(param.name(), &words).map(Some),
        _ if matches!(param, Param::Needs | Param::Ids) => values::ids(param.name(), &words).map(Some),
        [word] if matches!(param, Param::Result | Param::Progress) => values::any(param.name(), word).map(Some),
        _ if param.kind() == Kind::Json => values::json(param.name(), &words).map(Some),
        [word] if word.is_empty() && param != Param::Error => {
            Err(Failure::invalid(format!("{} is empty, as from a variable that is not set", param.name())))
        }
        [word] if matches!(param, Param::Sparql | Param::Where) => values::text(param.name(), word).map(Some),
        _ => Ok(words.pop()),
    }
}

fn rdf(matches: &ArgMatches) -> Outcome<String> {
    match words(Param::Data, matches).as_slice() {
        [word] => values::rdf(Param::Data.name(), word),
        _ => Err(Failure::invalid("with --format, the data is one argument: RDF text in quotes, @file or -")),
    }
}

/// None, too, if the command does not offer the option.
fn words(param: Param, matches: &ArgMatches) -> Vec<String> {
    matches.try_get_many::<String>(param.name()).into_iter().flatten().flatten().cloned().collect()
}
