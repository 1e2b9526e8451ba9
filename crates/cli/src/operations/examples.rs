//! The examples at the end of each operation's help.

use tupled_model::operation::{Op, Operation};

pub fn help(operation: &Operation) -> String {
    let lines = std::iter::once(from_table(operation)).chain(further(operation.op).iter().map(ToString::to_string));
    let lines: String = lines.map(|line| format!("\n  {line}")).collect();
    let result = match operation.op {
        Op::List => "one entry a line",
        Op::Follow => "one event a line",
        Op::Outcome => "its record, or the dead entry. The exit status is 0 only if it is done, and 6 if it is not",
        _ => operation.result,
    };
    format!("Result: {result}\n\nExamples:{lines}")
}

fn from_table(operation: &Operation) -> String {
    let (arguments, options) = operation.example.split_at(operation.arguments.len());
    let arguments = arguments.iter().filter(|word| **word != "{}").map(|word| shell_word(word));
    let options = options.chunks(2).map(|pair| format!("--{} {}", pair[0].replace('_', "-"), shell_word(pair[1])));
    let space = (operation.op == Op::Drop).then(|| "--space main".to_owned());
    arguments.chain(options).chain(space).fold(format!("tupled {}", operation.name), |line, word| line + " " + &word)
}

fn shell_word(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if is_plain { word.to_owned() } else { format!("'{word}'") }
}

fn further(op: Op) -> &'static [&'static str] {
    match op {
        Op::Write => &[
            "tupled write job.resize file=cat.png size.w=640 --ttl 1h",
            "tupled write presence @me.json --key ada --ttl 30s",
            "tupled write light on=true --to device=lamp",
            "tupled write job.thumbnail w=64 --body @cat.png --content-type image/png --record-ttl 1h",
            "tupled write job.report month=5 --needs e41,e42",
        ],
        Op::Read => &["tupled read chat room=dev --reader ada", "tupled read score --order -data.points --limit 3"],
        Op::Take => &["tupled take job", "tupled take vote --min 3 --limit 10"],
        Op::Claim => &["claim=$(tupled claim job | jq -r .claim) && ./do-it && tupled ack \"$claim\""],
        Op::Ack => &[r#"tupled ack CLAIM --result '{"pages":12}'"#],
        Op::Renew => &["tupled renew --progress 0.5     # in a command that `tupled work` runs"],
        Op::Outcome => &["tupled outcome ID | jq .result"],
        Op::Fail => &["tupled fail CLAIM --retry false"],
        Op::Update => &["tupled update ID --priority 9"],
        Op::List => &["tupled list", "tupled list job --state dead | jq -r .error"],
        Op::Count => &["tupled count --by type", r#"tupled count quake properties.mag='{"$gte":4.5}'"#],
        Op::Purge => &["tupled purge job batch=7 --dry-run"],
        Op::Follow => &["tupled follow", "tupled follow light --current", "tupled follow job --scope all"],
        Op::Atomic => &[r#"tupled atomic '[{"op":"absent","type":"job"}]' && echo 'all jobs are done'"#],
        Op::Begin => &["txn=$(tupled begin | jq -r .txn); tupled take job --txn \"$txn\"; tupled commit \"$txn\""],
        Op::Query => &["tupled query 'SELECT * { ?s ?p ?o } LIMIT 10'", "tupled query @paid.rq --wait 1m --mediation"],
        Op::Drop => &["tupled drop --space scratch --yes"],
        _ => &[],
    }
}
