//! Steps that run all or not at all.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use tupled_model::json::{Object, write_array};
use tupled_model::operation::Op;
use tupled_model::parameter::{Kind, Param};

use super::options::{awaited, options, request};
use crate::draft::{Draft, Values};
use crate::encode::to_json;
use crate::error::{Error, Result};
use crate::outcome::Results;
use crate::space::Space;

request! {
    /// From [`Space::atomic`].
    Atomic<[S]>: txn request_id
}
awaited!(Atomic<[S]> -> S::Of<Results>, |draft| async {
    S::gather(draft.found().await?)
});

/// One step of [`Space::atomic`]. It takes the options of the operation that it is named for.
#[derive(Clone, Debug)]
#[must_use]
pub struct Step {
    op: &'static str,
    name: Option<String>,
    values: Values,
    /// For a job's result: the data to write if the whole is over a limit.
    without_input: Option<String>,
}

impl Step {
    fn new(op: Op, param: Param, value: impl Into<String>) -> Step {
        Step { op: op.name(), name: None, values: Values::new(op).text(param, value), without_input: None }
    }

    fn edit(self, change: impl FnOnce(Values) -> Values) -> Step {
        Step { values: change(self.values), ..self }
    }

    pub(super) fn or_without_input(self, data: impl Serialize) -> Step {
        Step { without_input: to_json("data", data).ok(), ..self }
    }

    pub(super) fn has_input(&self) -> bool {
        self.without_input.is_some()
    }

    pub(super) fn without_input(&self) -> Step {
        let mut step = self.clone();
        match step.without_input.take() {
            Some(data) => step.edit(|values| values.text(Param::Data, data)),
            None => step,
        }
    }

    /// Writes an entry.
    pub fn write(kind: impl Into<String>, data: impl Serialize) -> Step {
        Step::new(Op::Write, Param::Type, kind).edit(|values| values.json(Param::Data, data))
    }

    /// Reads a matching entry.
    pub fn read(kind: impl Into<String>) -> Step {
        Step::new(Op::Read, Param::Type, kind)
    }

    /// Takes a matching entry.
    pub fn take(kind: impl Into<String>) -> Step {
        Step::new(Op::Take, Param::Type, kind)
    }

    /// Claims a matching entry. This claim does not renew itself.
    pub fn claim(kind: impl Into<String>) -> Step {
        Step::new(Op::Claim, Param::Type, kind)
    }

    /// Holds once every matching entry is gone or dead.
    pub fn absent(kind: impl Into<String>) -> Step {
        Step { op: "absent", ..Step::read(kind) }
    }

    /// Finishes the claim with this token.
    pub fn ack(token: impl Into<String>) -> Step {
        Step::new(Op::Ack, Param::Claim, token)
    }

    /// Gives back the claim with this token, without counting the attempt.
    pub fn release(token: impl Into<String>) -> Step {
        Step::new(Op::Release, Param::Claim, token)
    }

    /// Ends the claim with this token as a failed attempt.
    pub fn fail(token: impl Into<String>) -> Step {
        Step::new(Op::Fail, Param::Claim, token)
    }

    /// Changes an entry with a JSON Merge Patch.
    pub fn update(id: impl Into<String>, patch: impl Serialize) -> Step {
        Step::new(Op::Update, Param::Id, id).edit(|values| values.json(Param::Patch, patch))
    }

    /// Removes an entry.
    pub fn delete(id: impl Into<String>) -> Step {
        Step::new(Op::Delete, Param::Id, id)
    }

    /// Names a write, so that the `needs` of later steps can list it as `{"step": NAME}`.
    pub fn name(self, name: impl Into<String>) -> Step {
        Step { name: Some(name.into()), ..self }
    }

    options!(matching id from graph order limit min reader lease counted entry if_version under_claim result error retry);
}

fn steps_text(space: &Space, steps: impl IntoIterator<Item = Step>) -> Result<String> {
    let steps = steps.into_iter().map(|step| Ok((step.op, step.name, *step.values.0?))).collect::<Result<Vec<_>>>()?;
    let mut text = Vec::new();
    write_array(&steps, &mut text, |(op, name, call), out| {
        let mut step = Object::new(out);
        step.string("op", op).optional("name", name.as_deref());
        if let Some(body) = call.body() {
            step.string(Param::Body.name(), &BASE64_STANDARD.encode(body));
        }
        for (param, value) in call.values() {
            match param.kind() {
                _ if param == Param::Error => step.string(param.name(), &space.without_token(value)),
                Kind::Json | Kind::Integer | Kind::Boolean => step.raw(param.name(), value),
                _ => step.string(param.name(), value),
            };
        }
    });
    String::from_utf8(text).map_err(|_| Error::invalid("the steps are not UTF-8"))
}

/// # Several changes together
impl Space {
    /// Runs steps all or not at all. It waits until every step can succeed, unless given a `wait`, and holds nothing
    /// meanwhile, so it cannot deadlock.
    ///
    /// Dropping the future ends the wait. Steps that have already run stay done, so use `wait` for a time limit.
    ///
    /// ```
    /// # use serde_json::{Value, json};
    /// # use tupled::Step;
    /// # tupled::example(async |space| {
    /// # for n in 1..=2 { space.write("fork", json!({"n": n})).await?; }
    /// let fork = |n| Step::take("fork").matching(json!({"n": n}));
    /// let results = space.atomic([fork(1), fork(2), Step::write("meal", json!({"seat": 1}))]).await?;
    /// assert_eq!(results.entry::<Value>(1)?.data["n"], 2);
    /// # Ok(()) });
    /// ```
    pub fn atomic(&self, steps: impl IntoIterator<Item = Step>) -> Atomic {
        let values = Values::new(Op::Atomic).checked(Param::Steps, steps_text(self, steps));
        Atomic::new(Draft::new(self, values.text(Param::Wait, "forever")))
    }
}

impl Atomic {
    pub(super) async fn without_waiting(self) -> Result<Results> {
        self.wait("0").draft.result().await
    }
}
