//! The one description of every operation. RESP, HTTP, the CLI and the reference derive from it.

use crate::parameter::Param::{self, *};
use crate::parameter::folded;

#[derive(Debug)]
pub struct Operation {
    pub op: Op,
    pub name: &'static str,
    pub summary: &'static str,
    /// In the order that RESP and the CLI take them, after the space.
    pub arguments: &'static [Param],
    option_groups: &'static [&'static [Param]],
    pub result: &'static str,
    /// The words that follow the space in a RESP command.
    pub example: &'static [&'static str],
}

impl Operation {
    pub fn options(&self) -> impl Iterator<Item = Param> + '_ {
        let common = [As, RequestId].into_iter().filter(|param| !self.arguments.contains(param));
        self.option_groups.iter().flat_map(|group| group.iter().copied()).chain(common)
    }
}

const NARROW: &[Param] = &[Id, Key, From, Graph];
const SCAN: &[Param] = &[Ids, Flow, Cause];
const RDF: &[Param] = &[Where, Mediation];
const JOB: &[Param] = &[ReadyAt, ExpiresAt, RecordTtl, TimeLimit, Backoff, Meta, Needs, OnFailure, Body, ContentType];
const FETCH: &[Param] = &[Wait, Limit, Min, Order, Scope, Format];

macro_rules! operations {
    ($($op:ident $name:literal $arguments:tt $options:tt $summary:literal $result:literal $example:tt)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Op { $(#[doc = $summary] $op),* }

        pub static OPERATIONS: &[Operation] = &[$(Operation {
            op: Op::$op,
            name: $name,
            summary: $summary,
            arguments: &$arguments,
            option_groups: &$options,
            result: $result,
            example: &$example,
        }),*];

        impl Op {
            /// Ignores case.
            pub fn from_name(name: &[u8]) -> Option<Op> {
                match folded(name)? {
                    $(key if key == const { folded($name.as_bytes()).unwrap() } => Some(Op::$op),)*
                    _ => None,
                }
            }
        }
    };
}

operations! {
    Write "write" [Type, Data] [&[Ttl, Delay, Priority, Key, OnConflict, Lane, MaxAttempts, To], JOB, &[Txn, Scope, Format, Graph, Imported]]
        "Put an entry into the space"
        r#"{"id","version"}, with "kept", "state" or "consumed" where they apply"#
        ["job.resize", r#"{"w":640}"#, "priority", "5"]
    Read "read" [Type, Pattern] [FETCH, &[Reader, Ttl, Txn], NARROW, RDF]
        "Get a matching entry and leave it in place"
        "an entry, or an array of them with `limit`"
        ["job", r#"{"w":{"$lte":1024}}"#]
    Take "take" [Type, Pattern] [FETCH, &[RecordTtl, Txn], NARROW, RDF]
        "Remove a matching entry and return it"
        "an entry, or an array of them with `limit`"
        ["job", r#"{"w":640}"#, "wait", "1s"]
    Claim "claim" [Type, Pattern] [FETCH, &[Lease, Counted], NARROW, RDF]
        "Hide a matching entry for a lease, and return it with a claim"
        r#"an entry with "claim" and "fence", or an array of them with `limit`"#
        ["job", "{}", "lease", "1m"]
    Ack "ack" [Claim] [&[Result, Txn]]
        "Finish a claim and remove its entry"
        r#"{"ok":true}, with "again" if the entry was replaced during the claim and so stays"#
        ["CLAIM"]
    Renew "renew" [Claim] [&[Lease, Progress, Txn]]
        "Extend the lease of a claim or a transaction"
        r#"{"lease_until"}"#
        ["CLAIM", "lease", "1m"]
    Release "release" [Claim] [&[Delay, Needs]]
        "Give a claimed entry back without counting the attempt"
        r#"{"ok":true}"#
        ["CLAIM"]
    Fail "fail" [Claim] [&[Error, Delay, Retry]]
        "End a claim as a failed attempt"
        r#"{"state"}"#
        ["CLAIM", "error", "no such image"]
    Show "show" [Id] [&[Format, Mediation]]
        "Get an entry by its id, in any state, or its record"
        "the entry"
        ["ID"]
    Outcome "outcome" [Id] [&[Wait, Format, Mediation]]
        "Wait until an entry that has a record_ttl has gone or is dead"
        "its record, or the dead entry"
        ["ID", "wait", "1s"]
    Update "update" [Id, Patch] [&[IfVersion, Claim, Ttl, Delay, Priority, ReadyAt, ExpiresAt, RecordTtl, Needs, Txn]]
        "Change an entry with a JSON Merge Patch"
        "the entry"
        ["ID", r#"{"w":800}"#, "if_version", "1"]
    Delete "delete" [Id] [&[IfVersion, Txn]]
        "Remove an entry by its id, even while it is claimed"
        r#"{"ok":true}"#
        ["ID"]
    List "list" [Type, Pattern] [&[State, Limit, After, Order, Bodies, Holder, Scope, Format], NARROW, SCAN, RDF]
        "Page through matching entries, oldest first"
        r#"{"entries","next"}"#
        ["job", "{}", "state", "ready"]
    Count "count" [Type, Pattern] [&[State, By, Scope], NARROW, SCAN, RDF]
        "Count matching entries"
        r#"{"count"}, and "groups" with `by`"#
        ["job", "{}", "by", "state"]
    Purge "purge" [Type, Pattern] [&[State, DryRun, UnchangedSince, Scope], NARROW, SCAN, RDF]
        "Remove every matching entry"
        r#"{"count"}"#
        ["job", "{}", "state", "dead"]
    Retry "retry" [Type, Pattern] [&[State, UnchangedSince], NARROW, SCAN, RDF]
        "Make matching dead entries ready again"
        r#"{"count"}"#
        ["job", "{}"]
    Follow "follow" [Type, Pattern] [&[After, Current, Wait, Limit, Cursors, Bodies, Scope, Format], NARROW, RDF]
        "Get the changes after a cursor"
        r#"{"events","cursor"}"#
        ["job", "{}", "after", "start"]
    Atomic "atomic" [Steps] [&[Wait, Txn]]
        "Run a list of steps, all or none"
        "an array of the steps' results"
        [r#"[{"op":"take","type":"job"},{"op":"write","type":"done","data":{}}]"#]
    Begin "begin" [] [&[Lease, Mode]]
        "Open a transaction"
        r#"{"txn"}"#
        ["lease", "1m"]
    Commit "commit" [Txn] []
        "Apply a transaction's changes together"
        r#"{"ok":true}"#
        ["TXN"]
    Abort "abort" [Txn] []
        "Drop a transaction and put everything back"
        r#"{"ok":true}"#
        ["TXN"]
    Cancel "cancel" [RequestId] []
        "End a wait, or undo the take or claim that it made"
        r#"{"ok":true}"#
        ["pick-7"]
    Explain "explain" [Type, Pattern] [&[Reader], NARROW]
        "Say how many entries match, and why the nearest ones do not"
        r#"{"matches","available","blocked","in_the_way","nearest","examined","search"}"#
        ["job", r#"{"w":{"$lt":100}}"#]
    Query "query" [Sparql] [&[Wait, Mediation, Scope, Format]]
        "Run a SPARQL query over the space's graphs"
        r#"SPARQL JSON results, or {"rdf"} for CONSTRUCT and DESCRIBE; with `scope`, also "unreachable""#
        ["ASK { ?s ?p ?o }"]
    Waiters "waiters" [] []
        "Show who waits for what"
        r#"{"waiters"}"#
        []
    Transactions "transactions" [] []
        "Show an admin the open transactions, any of which an admin may abort"
        r#"{"transactions"}"#
        []
    Stats "stats" [] []
        "Show the space's figures"
        r#"{"space","now","entries","bytes","states","types","events",…}"#
        []
    Drop "drop" [] []
        "Remove the space and all that is in it"
        r#"{"ok":true}"#
        []
    Spaces "spaces" [] []
        "List the spaces and their sizes"
        r#"{"spaces"}"#
        []
}

impl Op {
    pub fn describe(self) -> &'static Operation {
        &OPERATIONS[self as usize]
    }

    pub fn name(self) -> &'static str {
        self.describe().name
    }

    pub fn has_space(self) -> bool {
        self != Op::Spaces
    }

    /// Whether it can give *no match*.
    pub fn may_not_match(self) -> bool {
        matches!(self, Op::Read | Op::Take | Op::Claim | Op::Atomic | Op::Outcome | Op::Query)
    }

    /// Whether it may change the space. A `read` does so only with a `reader`.
    pub fn changes(self) -> bool {
        use Op::*;
        !matches!(
            self,
            Read | Show | Outcome | List | Count | Follow | Explain | Query | Waiters | Transactions | Stats | Spaces
        )
    }

    /// Whether it acts on the entries that a template selects, or hands one of them to its caller.
    pub fn removes_or_hands_out(self) -> bool {
        matches!(self, Op::Read | Op::Take | Op::Claim | Op::Purge | Op::Retry)
    }
}
