//! The arguments and options that operations take.

/// How a value is spelled. RESP gives every value as text; in a JSON object, the kind is its JSON type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    Json,
    Duration,
    Integer,
    Boolean,
    /// Raw in RESP, and base64 in JSON.
    Bytes,
    Choice(&'static [&'static str]),
}

/// A name in lower case, as one number, which is far quicker to look up than text.
#[inline]
pub(crate) const fn folded(mut name: &[u8]) -> Option<u128> {
    if name.len() > 15 {
        return None;
    }
    let mut key = 1;
    while let [first, rest @ ..] = name {
        (key, name) = (key << 8 | first.to_ascii_lowercase() as u128, rest);
    }
    Some(key)
}

macro_rules! parameters {
    ($($param:ident $name:literal $kind:expr, $help:literal)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Param { $(#[doc = $help] $param),* }

        // A call has a bit for each.
        const _: () = assert!([$($name),*].len() <= 64);

        impl Param {
            #[inline]
            pub fn name(self) -> &'static str {
                match self { $(Param::$param => $name),* }
            }

            /// Ignores case.
            pub fn from_name(name: &[u8]) -> Option<Param> {
                match folded(name)? {
                    $(key if key == const { folded($name.as_bytes()).unwrap() } => Some(Param::$param),)*
                    _ => None,
                }
            }

            pub fn kind(self) -> Kind {
                use Kind::*;
                match self { $(Param::$param => $kind),* }
            }

            pub fn help(self) -> &'static str {
                match self { $(Param::$param => $help),* }
            }
        }
    };
}

parameters! {
    Type "type" Text, "A dotted type name. In a template, `job` includes its subtypes, `=job` does not, `a,b` is either and `*` is all but `sys.*`"
    Data "data" Json, "A JSON object or array; with `format`, RDF text"
    Pattern "pattern" Json, "JSON by example, with `$` operators; `{}` matches anything"
    Patch "patch" Json, "A JSON Merge Patch for the data; `{}` leaves it alone"
    Steps "steps" Json, "An array of objects, each with `op` and that operation's arguments and options"
    Sparql "sparql" Text, "A SPARQL 1.1 query"
    Id "id" Text, "An entry's id"
    Claim "claim" Text, "The token that `claim` returned"
    Txn "txn" Text, "The token that `begin` returned"
    Ttl "ttl" Duration, "How long the entry lives. On `read`, how long the `reader` is sure to be kept while it is not used"
    Delay "delay" Duration, "How long until the entry is ready"
    Priority "priority" Integer, "Higher goes first; 0 unless given"
    Key "key" Text, "A name that is unique among entries of one exact type"
    OnConflict "on_conflict" Choice(&["replace", "keep", "once", "error"]), "What to do if the key is in use; `replace` unless given. `once` is `keep`, and also keeps a `done` record"
    Lane "lane" Text, "Entries in one lane go one at a time, in the order written"
    MaxAttempts "max_attempts" Integer, "Claims allowed before the entry is dead; 20 unless given, and 0 for no limit"
    To "to" Json, "Only callers whose `as` has these values get the entry"
    ReadyAt "ready_at" Text, "When the entry is ready, as an RFC 3339 time with its offset, in place of `delay`"
    ExpiresAt "expires_at" Text, "When the entry expires, as an RFC 3339 time with its offset, in place of `ttl`"
    RecordTtl "record_ttl" Duration, "How long a record of the entry stays after it has gone. On `take` it is for an entry that has none, and the record names the caller as its `holder`"
    TimeLimit "time_limit" Duration, "How long one claim may last, however it is renewed"
    Backoff "backoff" Json, "The pauses between attempts: any of `first` (1s), `factor` (2), `max` (5m) and `jitter` (0)"
    Meta "meta" Json, "A small object that patterns do not see"
    Needs "needs" Json, "A list of the ids of entries that must be done first; in `atomic`, also `{\"step\":NAME}`"
    OnFailure "on_failure" Choice(&["die", "run"]), "`run` makes the entry ready however its needs end; `die` unless given"
    Body "body" Bytes, "Bytes to store beside the data"
    ContentType "content_type" Text, "The body's media type"
    Bodies "bodies" Boolean, "Give each entry's `body` in place of `body_size`, and the `inputs` of its finished needs in a list"
    Result "result" Json, "Any JSON value, for the entry's record and for the entries that need it"
    Progress "progress" Json, "Any JSON value, which stays on the entry for watchers and later attempts"
    Imported "imported" Json, "The members of an exported entry other than its type and data, to restore them; fires no rules, and needs `admin`"
    Wait "wait" Duration, "How long to wait for a match"
    Limit "limit" Integer, "The most results to return"
    Min "min" Integer, "Wait until this many can be had together"
    Order "order" Text, "`oldest` (by priority, then age; the default), `newest`, `random`, `data.FIELD` or `-data.FIELD`. `list` has `oldest` and `newest`, by when each was written"
    Reader "reader" Text, "Give the next entry that the reader of this name has not had"
    Lease "lease" Duration, "How long it is held unless renewed; 30s unless given"
    Counted "counted" Boolean, "`false` counts no attempt, so that no lapse makes the entry dead, as a lock needs"
    Error "error" Text, "What went wrong"
    Retry "retry" Boolean, "`false` makes the entry dead at once"
    IfVersion "if_version" Integer, "Refuse unless the entry has this version"
    State "state" Choice(&crate::state::STATE_NAMES), "Only entries or records in this state; `all` covers both"
    After "after" Text, "The cursor from the last reply; for `follow`, `start` is the oldest change kept"
    By "by" Text, "Group by `type`, `state`, `cause` or `data.FIELD`"
    Ids "ids" Json, "Only the entries with these ids: a list"
    Flow "flow" Text, "Only the flow of the entry with this id: it, and all that `needs` join to it in either direction"
    Cause "cause" Text, "Only entries whose `error` has this last line, as `count` spells it with `by cause`"
    DryRun "dry_run" Boolean, "Count what would go, and remove nothing"
    UnchangedSince "unchanged_since" Text, "A cursor from `follow`; entries that were written or changed after it are left alone"
    Current "current" Boolean, "First list what is there, ending with a `synced` event"
    Cursors "cursors" Boolean, "Give each event a `cursor` that resumes just after it"
    Mode "mode" Choice(&["locking", "optimistic"]), "`locking` (the default) hides what is taken; `optimistic` hides nothing"
    From "from" Json, "A pattern for the writer's identity"
    Holder "holder" Json, "Only entries claimed by a caller whose `as` had these values, each with its `claim` and `inputs`, or with `state taken` the records that its takes left; needs `take`"
    As "as" Json, "Who is calling: any of `instance`, `app`, `device`, `person` and `group`"
    RequestId "request_id" Text, "Makes a repeat of this request harmless, and lets `cancel` name it"
    Scope "scope" Text, "`local` (the default), `all` for every linked space as well, or the name of one linked space"
    Graph "graph" Text, "The IRI of a named graph"
    Where "where" Text, "A SPARQL graph pattern that the entry's graph must satisfy"
    Format "format" Choice(&["turtle", "ntriples", "rdfxml", "jsonld"]), "The syntax of RDF text"
    Mediation "mediation" Boolean, "Also use triples derived from the space's vocabularies and mappings"
}

impl Param {
    /// Whether leaving it out makes an operation cover more entries.
    pub fn selects(self) -> bool {
        use Param::*;
        matches!(self, Pattern | Id | Key | From | Graph | Where | State | Reader | Ids | Flow | Cause)
    }
}
