//! `tupled import` refuses a file, or makes JSON steps of it. It finds the values that serde_json finds, and a table
//! that has passed its first reading passes the second.
//!
//! The first byte chooses the command line, and the rest is the file.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use clap::Parser;
use serde_json::Value;
use serde_json::value::RawValue;
use tempfile::NamedTempFile;

use crate::borrowed::cli::failure::Outcome;
use crate::borrowed::cli::import::format::{Format, Hints};
use crate::borrowed::cli::import::json;
use crate::borrowed::cli::import::options::WriteOptions;
use crate::borrowed::cli::import::records::{self, Record, Records};
use crate::borrowed::cli::import::source::Source;
use crate::borrowed::cli::import::table::{Table, TableOptions};
use crate::texts::assert_json;

const COMMANDS: [&str; 8] = [
    "export",
    "a.jsonl --type t --key-field a.0",
    "a.json --type t",
    "a --type t",
    "a.csv --type t --key-field a",
    "a --type t --format tsv",
    "a --type t --decimal comma --text a",
    "a --type t --header-line 2",
];

#[derive(Parser)]
#[command(no_binary_name = true)]
struct Import {
    file: PathBuf,
    #[arg(long)]
    format: Option<Format>,
    #[arg(long = "type")]
    type_name: Option<String>,
    #[arg(long)]
    key_field: Option<String>,
    #[command(flatten)]
    options: WriteOptions,
    #[command(flatten)]
    table: TableOptions,
}

static IMPORTS: LazyLock<[Import; 8]> = LazyLock::new(|| COMMANDS.map(|line| Import::parse_from(line.split(' '))));

pub fn run(input: &[u8]) {
    let Some((choice, bytes)) = input.split_first() else { return };
    let file = NamedTempFile::new().expect("a temporary file can be made");
    std::fs::write(&file, bytes).expect("a temporary file can be written");
    let import = &IMPORTS[usize::from(*choice) % COMMANDS.len()];
    let Ok(records) = read(import, &Source::open(file.path()).unwrap(), bytes) else { return };
    let Import { type_name, key_field, options, .. } = import;
    let steps = json::steps(records.into_iter().map(Ok), type_name.as_deref(), key_field.as_deref(), options);
    steps.unwrap().flatten().for_each(|step| assert_json(step.text.as_bytes()));
}

fn read(import: &Import, source: &Source, bytes: &[u8]) -> Outcome<Vec<Record>> {
    let (named, has_type) = (Format::named(&import.file), import.type_name.is_some());
    let hints = Hints { has_type, has_graph: false, has_table_options: import.table.are_given() };
    match Format::of(source, import.format, named, &hints)? {
        Format::Json | Format::Jsonl => {
            let in_arrays = records::is_in_arrays(source, import.format, named)?;
            let mut records = Records::new(source, in_arrays);
            let records = std::iter::from_fn(|| records.next().transpose()).collect::<Outcome<Vec<_>>>()?;
            if let Some(text) = str::from_utf8(bytes).ok().filter(|text| !text.contains('\u{FEFF}')) {
                compare(text, in_arrays, &records);
            }
            Ok(records)
        }
        format @ (Format::Csv | Format::Tsv) => {
            let table = Table::scan(source, (format == Format::Tsv).then_some(b'\t'), &import.table)?;
            let records = table.into_iter().flat_map(|table| Arc::new(table).records(source));
            Ok(records.map(|record| record.expect("every row has been seen")).collect())
        }
        _ => Ok(Vec::new()),
    }
}

fn compare(text: &str, in_arrays: bool, records: &[Record]) {
    let values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let values = values.map(|value| value.expect("what passes is JSON")).flat_map(|value| match in_arrays {
        true => serde_json::from_str(value.get()).expect("it is an array"),
        false => vec![value],
    });
    // serde_json has no value for a number such as 1e400.
    let value = |text: &str| serde_json::from_str::<Value>(text).ok();
    let found = Vec::from_iter(records.iter().map(|record| value(&record.text)));
    assert_eq!(found, Vec::from_iter(values.map(|raw| value(raw.get()))));
}

pub fn samples() -> Vec<Vec<u8>> {
    let export = concat!(
        r#"{"id":"e1","type":"job","data":{"n":1},"version":2,"finished_at":"2026-01-05T10:00:00Z"}"#,
        "\n",
        r#"{"id":"e2","type":"g","data":{},"graph":"urn:g","rdf":"","needs":["e1"],"inputs":[{"id":"e1"}]}"#,
    );
    let mut samples = crate::texts::bytes([
        &format!("0{export}"),
        "1{\"a\":[\"k\\u00e9\"]}\r\n{\"a\": [2.5e3], \"b\":null}\r\n{\"a\":[\"]\"]}\n",
        "2\u{FEFF}[\n {\"a\": true},\n {\"a\": \"\\\"\"}\n][[1], [2]]",
        "3[1,\"x\"]\n[2,NaN] // no\n",
        "4Stock\n\na,b,,c\n1,\"1,234.5\",,true\n2,\"say \"\"x\"\"\n\",,FALSE\nTotal:,-.5e3,,\n",
        "5a\tb\r\n'=1\t12%\r\n\"x\" y\t10.0.0.1\r\n",
        "6sep=;\na;b\n007;1.234,5\n1;−2\u{A0}000\n",
        "7# note\na|b\n1,5 kg|$5\n",
    ]);
    samples.push([b'3'].into_iter().chain("\u{FEFF}a,b\n1,é\n".encode_utf16().flat_map(u16::to_le_bytes)).collect());
    samples
}
