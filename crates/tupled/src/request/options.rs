//! The options, each written once, and the macro that makes a request type from a list of them.

/// Methods for a type that has `fn edit(self, impl FnOnce(Values) -> Values) -> Self`.
macro_rules! options {
    (@ $name:ident $param:ident text $doc:literal) => {
        #[doc = $doc]
        pub fn $name(self, $name: impl Into<String>) -> Self {
            self.edit(|values| values.text(tupled_model::parameter::Param::$param, $name))
        }
    };
    (@ $name:ident $param:ident json $doc:literal) => {
        #[doc = $doc]
        pub fn $name(self, value: impl serde::Serialize) -> Self {
            self.edit(|values| values.json(tupled_model::parameter::Param::$param, value))
        }
    };
    (@ $name:ident $param:ident duration $doc:literal) => {
        #[doc = $doc]
        pub fn $name(self, $name: impl $crate::time::IntoDuration) -> Self {
            self.edit(|values| values.text(tupled_model::parameter::Param::$param, $name.into_text()))
        }
    };
    (@ $name:ident $param:ident time $doc:literal) => {
        #[doc = $doc]
        pub fn $name(self, time: impl $crate::time::IntoTime) -> Self {
            self.edit(|values| values.text(tupled_model::parameter::Param::$param, time.into_time_text()))
        }
    };
    (@ $name:ident $param:ident ($kind:ty) $doc:literal) => {
        #[doc = $doc]
        pub fn $name(self, $name: $kind) -> Self {
            self.edit(|values| values.text(tupled_model::parameter::Param::$param, $name.to_string()))
        }
    };
    (@ template) => { options!(matching id key from graph); };
    (@ rdf) => { options!(r#where mediation); };
    (@ scan) => {
        options!(state);
        options!(@ ids Ids json "Covers only the entries with these ids: a list.");
        options!(@ flow Flow text "Covers only the entry with this id, and all that needs join to it.");
        options!(@ cause Cause text "Covers only entries whose error has this last line.");
    };
    (@ entry) => { options!(ttl delay priority key on_conflict lane max_attempts to job); };
    (@ job) => { options!(ready_at expires_at record_ttl time_limit backoff meta needs on_failure body content_type); };
    (@ matching) => {
        options!(@ matching Pattern json
            r#"Narrows the type by a pattern, which is JSON by example: `json!({"w": {"$lte": 1024}})`."#);
    };
    (@ id) => { options!(@ id Id text "Matches only the entry with this id."); };
    (@ key) => { options!(@ key Key text "The entry's key, which is unique among entries of one exact type."); };
    (@ from) => { options!(@ from From json "Matches only entries whose writer's identity matches this pattern."); };
    (@ graph) => { options!(@ graph Graph text "The IRI of a named graph."); };
    (@ r#where) => { options!(@ r#where Where text "Matches only graphs that satisfy this SPARQL graph pattern."); };
    (@ mediation) => {
        options!(@ mediation Mediation (bool)
            "Also uses triples derived from the space's vocabularies and mappings.");
    };
    (@ format) => { options!(@ format Format ($crate::choice::Format) "The syntax of the RDF in the result."); };
    (@ scope) => {
        /// Which spaces it is for: a [`Scope`](crate::Scope), or the name of one linked space.
        pub fn scope(self, scope: impl std::fmt::Display) -> Self {
            self.edit(|values| values.text(tupled_model::parameter::Param::Scope, scope.to_string()))
        }
    };
    (@ order) => {
        options!(@ order Order text
            "`oldest` (by priority, then age; the default), `newest`, `random`, `data.FIELD` or `-data.FIELD`. A list has the first two.");
    };
    (@ reader) => {
        options!(@ reader Reader text
            "Gives the next entry that the durable reader of this name has not had.");
    };
    (@ lease) => { options!(@ lease Lease duration "How long it is held without a renewal: 30 s unless given."); };
    (@ counted) => {
        options!(@ counted Counted (bool) "`false` counts no attempt, so that no lapse makes the entry dead.");
    };
    (@ ttl) => { options!(@ ttl Ttl duration "How long the entry lives. On a read, how long its `reader` is kept while unused."); };
    (@ delay) => { options!(@ delay Delay duration "How long until the entry is ready."); };
    (@ priority) => { options!(@ priority Priority (i64) "Higher goes first: 0 unless given."); };
    (@ on_conflict) => { options!(@ on_conflict OnConflict ($crate::choice::OnConflict) "What to do if the key is in use."); };
    (@ lane) => { options!(@ lane Lane text "Entries in one lane go one at a time, in the order written."); };
    (@ max_attempts) => {
        options!(@ max_attempts MaxAttempts (u32)
            "The claims allowed before the entry is dead: 20 unless given, and 0 for no limit.");
    };
    (@ to) => { options!(@ to To json "Only callers whose identity has these values get the entry."); };
    (@ ready_at) => { options!(@ ready_at ReadyAt time "When the entry is ready, in place of `delay`."); };
    (@ expires_at) => { options!(@ expires_at ExpiresAt time "When the entry expires, in place of `ttl`."); };
    (@ record_ttl) => { options!(@ record_ttl RecordTtl duration "How long its record stays once it has gone."); };
    (@ time_limit) => {
        options!(@ time_limit TimeLimit duration "A claim ends this long after it began, however it is renewed.");
    };
    (@ backoff) => {
        options!(@ backoff Backoff json "The pauses between attempts: any of `first`, `factor`, `max` and `jitter`.");
    };
    (@ meta) => { options!(@ meta Meta json "A small object that patterns do not see, such as trace context."); };
    (@ needs) => {
        options!(@ needs Needs json
            r#"A list of the ids of entries that must be done first. A step may also list `{"step": NAME}`."#);
    };
    (@ on_failure) => { options!(@ on_failure OnFailure ($crate::choice::OnFailure) "What to do if a need fails."); };
    (@ body) => {
        /// Bytes to store beside the data.
        pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
            self.edit(|values| values.body(body.into()))
        }
    };
    (@ content_type) => { options!(@ content_type ContentType text "The media type of the body."); };
    (@ bodies) => { options!(@ bodies Bodies (bool) "Gives each entry's `body` in place of its `body_size`."); };
    (@ result) => { options!(@ result Result json "Any value, for the entry's record and the entries that need it."); };
    (@ progress) => { options!(@ progress Progress json "Any value, stored as the entry's `progress`."); };
    (@ txn) => { options!(@ txn Txn text "Joins the transaction with this token."); };
    (@ if_version) => {
        options!(@ if_version IfVersion (u64)
            "Refuses with `CONFLICT` unless the entry has this version.");
    };
    (@ under_claim) => {
        options!(@ under_claim Claim text
            "Refuses with `LOST` unless the claim with this token still holds.");
    };
    (@ error) => { options!(@ error Error text "What went wrong."); };
    (@ retry) => { options!(@ retry Retry (bool) "`false` makes the entry dead at once."); };
    (@ state) => { options!(@ state State ($crate::choice::State) "Covers only entries in this state."); };
    (@ limit) => { options!(@ limit Limit (u32) "The most results in one reply."); };
    (@ min) => { options!(@ min Min (u32) "Waits until this many can be had together."); };
    (@ after) => { options!(@ after After text "Starts after this cursor."); };
    (@ by) => { options!(@ by By text "Also counts by `type`, `state`, `cause` or `data.FIELD`."); };
    (@ dry_run) => { options!(@ dry_run DryRun (bool) "Counts what would go, and removes nothing."); };
    (@ unchanged_since) => {
        options!(@ unchanged_since UnchangedSince text "Leaves alone what was written or changed after this cursor.");
    };
    (@ current) => {
        options!(@ current Current (bool)
            "First lists what is there, ending with [`EventKind::Synced`](crate::EventKind::Synced).");
    };
    (@ mode) => { options!(@ mode Mode ($crate::choice::Mode) "How the transaction keeps others away."); };
    (@ request_id) => {
        options!(@ request_id RequestId text
            "Your own id for the request, so that another process can repeat or cancel it.");
    };
    ($($name:ident)*) => { $(options!(@ $name);)* };
}

/// Declares a request. `T` is the type of its data, and `S` its [`Shape`](crate::request::Shape).
macro_rules! request {
    ($(#[$doc:meta])* $name:ident<$($t:ident,)? [$s:ident]>: $($option:ident)*) => {
        request!(@ $(#[$doc])* $name [$($t,)? $s] [$($t,)? $s = $crate::request::shape::One] $($option)*);

        impl<$($t,)? $s: $crate::request::shape::Shape> $name<$($t,)? $s> {
            /// Gives up after this long, with `None` or an empty vector. `"0"` does not wait at all.
            pub fn wait(self, wait: impl $crate::time::IntoDuration) -> $name<$($t,)? $s::Timed> {
                $name::new(self.edit(|values| values.text(tupled_model::parameter::Param::Wait, wait.into_text())).draft)
            }
        }
    };
    ($(#[$doc:meta])* $name:ident $(<$t:ident>)?: $($option:ident)*) => {
        request!(@ $(#[$doc])* $name [$($t)?] [$($t)?] $($option)*);
    };
    (@ $(#[$doc:meta])* $name:ident [$($generic:ident),*] [$($declared:tt)*] $($option:ident)*) => {
        $(#[$doc])*
        #[must_use = "a request does nothing until it is awaited"]
        pub struct $name<$($declared)*> {
            draft: $crate::draft::Draft,
            types: std::marker::PhantomData<fn() -> ($($generic,)*)>,
        }

        impl<$($generic),*> $name<$($generic),*> {
            pub(crate) fn new(draft: $crate::draft::Draft) -> Self {
                $name { draft, types: std::marker::PhantomData }
            }

            fn edit(mut self, change: impl FnOnce($crate::draft::Values) -> $crate::draft::Values) -> Self {
                self.draft.values = change(self.draft.values);
                self
            }

            options!($($option)*);
        }

        impl<$($generic),*> std::fmt::Debug for $name<$($generic),*> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.draft.values.0).finish()
            }
        }
    };
}

/// Makes a request awaitable. `T` is bound as data is, and `S` as a shape.
macro_rules! awaited {
    ($name:ident $(<$($t:ident,)? [$($s:ident)?]>)? -> $output:ty, |$draft:ident| $body:expr) => {
        impl<$($($t: serde::de::DeserializeOwned + Send + 'static,)? $($s: $crate::request::shape::Shape)?)?> IntoFuture
            for $name<$($($t,)? $($s)?)?>
        {
            type Output = $crate::error::Result<$output>;
            type IntoFuture = std::pin::Pin<Box<dyn Future<Output = Self::Output> + Send>>;

            fn into_future(self) -> Self::IntoFuture {
                let $draft = self.draft;
                Box::pin($body)
            }
        }
    };
}

pub(crate) use {awaited, options, request};
