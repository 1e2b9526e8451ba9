//! What an entry is told of its needs: their results when it is handed out, and which are outstanding when it is shown.

use tupled_model::access::{Access, Right};
use tupled_model::entry::{Entry, State};
use tupled_model::job::Need;
use tupled_model::json::{Json, Object, write_array, write_word, written};
use tupled_model::token::Id;

use crate::draft::Draft;

const WITHHELD: &str = "withheld";
const TOO_LARGE: &str = "too_large";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Audience {
    Worker,
    /// Another space, which is told the type of each, to guard its result by.
    Destination,
    /// As `Destination`, but a live need is left out, since it is exported too.
    Export,
}

/// Gives the entry in a reply its `inputs`.
#[inline]
pub(crate) fn add_inputs(draft: &Draft, entry: &mut Entry, access: &Access, audience: Audience) {
    if entry.job().needs.is_none() {
        return;
    }
    let (job, mut room) = (entry.job(), draft.limits.request);
    let mut carried = job.carried_inputs();
    let inputs = job.needs().iter().map(|need| match need.is_carried() {
        true => Input::carried(need.id(), carried.next().unwrap_or(Json::new("{}")), access),
        false => Input::of(need.id(), draft.contents().any(need.id()), access),
    });
    let inputs = inputs.filter(|input| audience != Audience::Export || !input.is_live);
    let json = written(|out| write_array(inputs, out, |input, out| input.render(audience, &mut room, out)));
    drop(carried);
    entry.run_mut().inputs = Some(json.into());
}

struct Input<'a> {
    id: Id,
    state: State,
    is_live: bool,
    type_name: Option<std::borrow::Cow<'a, str>>,
    /// JSON, unless the caller may not read it.
    result: Option<&'a str>,
    /// The member that says why the result is left out, here or in a space that the input came through.
    lack: Option<&'static str>,
    error: Option<std::borrow::Cow<'a, str>>,
}

impl<'a> Input<'a> {
    fn of(id: Id, need: Option<&'a Entry>, access: &Access) -> Input<'a> {
        let state = need.map_or(State::Deleted, Entry::state);
        let (exists, need) = (need.is_some(), need.filter(|need| access.has(Right::Read) && need.is_open_to(access)));
        Input {
            id,
            state,
            is_live: !state.is_record(),
            type_name: need.map(|need| need.type_name().as_str().into()),
            result: need.and_then(|need| need.run().result.as_deref()),
            lack: (exists && need.is_none()).then_some(WITHHELD),
            error: need
                .and_then(|need| need.status().error.as_deref())
                .filter(|_| state == State::Dead)
                .map(Into::into),
        }
    }

    fn carried(id: Id, json: Json<'a>, access: &Access) -> Input<'a> {
        let text = |name| json.field(name).and_then(Json::string);
        let is_covered = text("type").map_or(access.types.is_empty(), |name| access.covers_type(&name));
        let may_read = access.has(Right::Read) && !access.bounds_entries() && is_covered;
        Input {
            id,
            state: text("state").and_then(|name| State::from_name(&name)).unwrap_or(State::Deleted),
            is_live: false,
            type_name: text("type").filter(|_| may_read),
            result: json.field("result").filter(|_| may_read).map(Json::text),
            lack: if may_read {
                [WITHHELD, TOO_LARGE].into_iter().find(|mark| json.field(mark).is_some())
            } else {
                Some(WITHHELD)
            },
            error: text("error").filter(|_| may_read),
        }
    }

    /// Results beyond the limit on a reply are left out, and marked.
    fn render(&self, audience: Audience, room: &mut usize, out: &mut Vec<u8>) {
        let mut object = Object::new(out);
        object.word("id", self.id.spelled()).word("state", self.state.name());
        object.optional("type", self.type_name.as_deref().filter(|_| audience != Audience::Worker));
        let size = self.result.or(self.error.as_deref()).map_or(0, str::len);
        let fits = room.checked_sub(size).map(|left| *room = left).is_some();
        match self.state {
            State::Done if let Some(mark) = self.lack => object.raw(mark, "true"),
            State::Done if fits => object.optional_raw("result", self.result),
            State::Done => object.raw(TOO_LARGE, "true"),
            _ if let Some(error) = self.error.as_deref().filter(|_| fits) => object.string("error", error),
            state => object.string("error", &format!("it ended as {}", state.name())),
        };
    }
}

/// Makes the needs that have an input in this array, and that `is_gone`, carried ones.
pub(crate) fn carry(entry: &mut Entry, inputs: Json<'_>, is_gone: impl Fn(Need) -> bool) {
    let id_of = |input: Json<'_>| Id::parse(&input.field("id").and_then(Json::string).unwrap_or_default());
    let by_id: foldhash::HashMap<Id, Json<'_>> = inputs.elements().map(|input| (id_of(input), input)).collect();
    let input = |need: &Need| by_id.get(&need.id()).filter(|_| need.is_carried() || is_gone(*need));
    let needs = entry.job().needs();
    let carried: Vec<&str> = needs.iter().filter_map(input).map(|input| input.text()).collect();
    if carried.len() > needs.iter().filter(|need| need.is_carried()).count() {
        let needs = needs.iter().map(|need| Need::new(need.id(), input(need).is_some())).collect();
        let job = entry.job_mut();
        (job.needs, job.carried) = (Some(needs), Some(format!("[{}]", carried.join(",")).into()));
    }
}

pub(super) fn outstanding<'a>(draft: &'a Draft, entry: &'a Entry) -> impl Iterator<Item = &'a Entry> {
    entry.job().needs_here().filter_map(|id| draft.store().get(id)).filter(|need| need.state().is_pending())
}

/// Gives the entry in a reply its `outstanding`.
pub(super) fn add_outstanding(draft: &Draft, entry: &mut Entry) {
    if entry.state() == State::Blocked {
        let json =
            written(|out| write_array(outstanding(draft, entry), out, |need, out| write_word(need.id.spelled(), out)));
        entry.run_mut().outstanding = Some(json.into());
    }
}
