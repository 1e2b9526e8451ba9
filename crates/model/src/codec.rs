//! How entries are stored. Numbers are LEB128, and text is its length and then UTF-8.
//!
//! A group of optional members starts with a number whose bits say which are present, and they
//! follow in the order of their bits. A later version adds a member by using the next bit.

use arcstr::ArcStr;

use crate::entry::{Claim, Entry, Graph, Labels, Serial, State, Status, Text};
use crate::identity::Identity;
use crate::job::{Job, Need, Run};
use crate::limits::check_name;
use crate::log_record::Damaged;
use crate::time::{Span, Time};
use crate::token::Id;

#[inline]
pub fn put_number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
pub fn put_bytes(out: &mut Vec<u8>, bytes: impl AsRef<[u8]>) {
    put_number(out, bytes.as_ref().len() as u64);
    out.extend_from_slice(bytes.as_ref());
}

#[derive(Clone, Copy)]
enum Member<'a> {
    Number(u64),
    Text(&'a str),
    Bytes(&'a [u8]),
    Numbers(&'a [u64]),
    Job(&'a Job),
    /// With whether its notes are stored too.
    Run(&'a Run, bool),
}

fn put_members<const N: usize>(out: &mut Vec<u8>, members: [Option<Member<'_>>; N]) {
    put_number(out, members.iter().rev().fold(0, |bits, member| bits << 1 | u64::from(member.is_some())));
    for member in members.iter().flatten() {
        match *member {
            Member::Number(number) => put_number(out, number),
            Member::Text(text) => put_bytes(out, text),
            Member::Bytes(bytes) => put_bytes(out, bytes),
            Member::Numbers(numbers) => {
                put_number(out, numbers.len() as u64);
                numbers.iter().for_each(|number| put_number(out, *number));
            }
            Member::Job(job) => put_job(out, job),
            Member::Run(run, with_notes) => put_run(out, run, with_notes),
        }
    }
}

fn number(value: u64, default: u64) -> Option<Member<'static>> {
    (value != default).then_some(Member::Number(value))
}

fn text(text: Option<&ArcStr>) -> Option<Member<'_>> {
    text.map(|text| Member::Text(text))
}

fn identity(identity: Option<&Identity>) -> Option<Member<'_>> {
    text(identity.map(|identity| &identity.0))
}

fn span(span: Option<Span>) -> Option<Member<'static>> {
    span.map(|span| Member::Number(span.0))
}

fn put_job(out: &mut Vec<u8>, job: &Job) {
    let needs: Vec<u64> = job.needs().iter().map(|need| need.0).collect();
    let members = [
        span(job.record_ttl),
        span(job.time_limit),
        text(job.backoff.as_ref()),
        text(job.meta.as_ref()),
        number(u64::from(job.once) | u64::from(job.runs_on_failure) << 1, 0),
        job.needs.as_ref().map(|_| Member::Numbers(&needs)),
        text(job.carried.as_ref()),
        job.body.as_deref().map(Member::Bytes),
        text(job.content_type.as_ref()),
    ];
    put_members(out, members);
}

fn put_run(out: &mut Vec<u8>, run: &Run, with_notes: bool) {
    let members = [
        number(run.started_at.0, 0),
        number(run.finished_at.0, 0),
        number(run.kept_until.0, 0),
        text(run.result.as_ref()),
        text(run.moved_to.as_ref()),
        run.failed_need.map(|id| Member::Number(id.0)),
        number(run.held_delay.0, 0),
        span(run.held_ttl),
        run.gates.as_ref().map(|gates| Member::Numbers(gates.as_flattened())),
        text(run.inputs.as_ref()),
        text(run.progress.as_ref().filter(|_| with_notes)),
        text(run.errors.as_ref().filter(|_| with_notes)),
        span(run.claim_limit),
    ];
    put_members(out, members);
}

/// The notes, `progress` and `errors`, usually have records of their own, so that a renewal does not store them again.
pub fn put_status(out: &mut Vec<u8>, entry: &Entry, with_notes: bool) {
    let status = entry.status();
    let claim = status.claim.as_ref();
    let members = [
        number(status.state as u64, 0),
        number(status.attempts.into(), 0),
        claim.map(|claim| Member::Number(claim.fence)),
        claim.map(|claim| Member::Number(claim.until.0)),
        claim.map(|claim| Member::Number(claim.lease.0)),
        identity(status.holder.as_ref()),
        number(entry.expires_at().0, Time::NEVER.0),
        number(status.version, 1),
        number(status.priority as u64, 0),
        number(status.place.0, 0),
        number(status.reader_position.0, 0),
        number(status.lane_place.0, 0),
        number(status.ready_at.0, 0),
        text(status.error.as_ref()),
        text(status.attachment.as_ref()),
        number(status.ready_since.0, 0),
        number(
            claim.map_or(0, |claim| {
                u64::from(claim.again) | u64::from(!claim.counted) << 1 | u64::from(claim.owner) << 2
            }),
            0,
        ),
        text(claim.and_then(|claim| claim.former_lane.as_ref())),
        claim.and_then(|claim| number(claim.since.0, claim.until.0.saturating_sub(claim.lease.0))),
        status.run.as_deref().map(|run| Member::Run(run, with_notes)),
    ];
    put_members(out, members);
}

/// Everything but its notes and its id, which is the record's key.
#[inline]
pub fn put_entry(out: &mut Vec<u8>, entry: &Entry) {
    put_parts(out, entry, false);
}

pub fn put_entry_with_notes(out: &mut Vec<u8>, entry: &Entry) {
    put_parts(out, entry, true);
}

fn put_parts(out: &mut Vec<u8>, entry: &Entry, with_notes: bool) {
    put_bytes(out, entry.type_name());
    put_number(out, entry.written_at.0);
    put_bytes(out, entry.data());
    if entry.is_plain() {
        return out.extend_from_slice(&[0, 0]);
    }
    let labels = entry.labels();
    let members = [
        entry.key().map(Member::Text),
        entry.lane().map(Member::Text),
        labels.max_attempts.map(|most| Member::Number(most.into())),
        identity(labels.from.as_ref()),
        identity(labels.to.as_ref()),
        text(labels.origin.as_ref()),
        text(entry.iri()),
        text(labels.graph.as_ref().map(|graph| &graph.rdf)),
        text(labels.lane_types.as_ref()),
        labels.job.as_deref().map(Member::Job),
    ];
    put_members(out, members);
    put_status(out, entry, with_notes);
}

/// The bytes that are still to be read.
pub struct Decoder<'a>(pub &'a [u8]);

const CUT: Damaged = Damaged("a stored value is cut short");

impl<'a> Decoder<'a> {
    #[inline]
    pub fn number(&mut self) -> Result<u64, Damaged> {
        let mut number = 0;
        for (position, &byte) in self.0.iter().take(10).enumerate() {
            number |= u64::from(byte & 0x7F) << (7 * position);
            if byte < 0x80 {
                self.0 = &self.0[position + 1..];
                return Ok(number);
            }
        }
        Err(CUT)
    }

    pub fn bytes(&mut self) -> Result<&'a [u8], Damaged> {
        let length = usize::try_from(self.number()?).map_err(|_| CUT)?;
        self.0.split_off(..length).ok_or(CUT)
    }

    pub fn text(&mut self) -> Result<&'a str, Damaged> {
        simdutf8::basic::from_utf8(self.bytes()?).map_err(|_| Damaged("stored text is not UTF-8"))
    }

    fn members(&mut self) -> Result<Members<'a, '_>, Damaged> {
        Ok(Members { present: self.number()?, decoder: self })
    }

    fn numbers(&mut self) -> Result<Vec<u64>, Damaged> {
        (0..self.number()?).map(|_| self.number()).collect()
    }

    fn job(&mut self) -> Result<Job, Damaged> {
        let mut members = self.members()?;
        let (record_ttl, time_limit) = (members.number()?.map(Span), members.number()?.map(Span));
        let (backoff, meta, flags) = (members.text()?, members.text()?, members.number()?.unwrap_or(0));
        let job = Job {
            record_ttl,
            time_limit,
            backoff,
            meta,
            once: flags & 1 != 0,
            runs_on_failure: flags & 2 != 0,
            needs: members.next(Decoder::numbers)?.map(|needs| needs.into_iter().map(Need).collect()),
            carried: members.text()?,
            body: members.next(Decoder::bytes)?.map(Into::into),
            content_type: members.text()?,
        };
        members.finish(job)
    }

    fn run(&mut self) -> Result<Run, Damaged> {
        let mut members = self.members()?;
        let run = Run {
            started_at: Time(members.number()?.unwrap_or(0)),
            finished_at: Time(members.number()?.unwrap_or(0)),
            kept_until: Time(members.number()?.unwrap_or(0)),
            result: members.text()?,
            moved_to: members.text()?,
            failed_need: members.number()?.map(Id),
            held_delay: Span(members.number()?.unwrap_or(0)),
            held_ttl: members.number()?.map(Span),
            gates: members.next(Decoder::numbers)?.map(|numbers| numbers.as_chunks().0.to_vec()),
            inputs: members.text()?,
            progress: members.text()?,
            errors: members.text()?,
            claim_limit: members.number()?.map(Span),
            outstanding: None,
        };
        members.finish(run)
    }

    /// A stored status gives the time of expiry, and one in memory the time since the write.
    pub fn status(&mut self, written_at: Time) -> Result<Status, Damaged> {
        let mut members = self.members()?;
        let state = members.number()?.unwrap_or(0);
        let state = *State::ALL.get(state as usize).ok_or(Damaged("an entry has an unknown state"))?;
        let attempts = members.number()?.unwrap_or(0) as u32;
        let claim = (members.number()?, members.number()?, members.number()?);
        let mut status = Status {
            state,
            attempts,
            claim: None,
            holder: members.text()?.map(Identity),
            ttl: written_at.until(members.number()?.map_or(Time::NEVER, Time)),
            version: members.number()?.unwrap_or(1),
            priority: members.number()?.unwrap_or(0) as i64,
            place: Serial(members.number()?.unwrap_or(0)),
            reader_position: Serial(members.number()?.unwrap_or(0)),
            lane_place: Serial(members.number()?.unwrap_or(0)),
            ready_at: Time(members.number()?.unwrap_or(0)),
            error: members.text()?,
            attachment: members.text()?,
            ready_since: Time(members.number()?.unwrap_or(0)),
            locked: false,
            run: None,
        };
        let (flags, former_lane) = (members.number()?.unwrap_or(0), members.text()?);
        let since = members.number()?;
        status.run = members.next(Decoder::run)?.map(Into::into);
        if let (Some(fence), Some(until), Some(lease)) = claim {
            let since = Time(since.unwrap_or(until.saturating_sub(lease)));
            let (again, counted, owner) = (flags & 1 != 0, flags & 2 == 0, (flags >> 2) as u32);
            status.claim = Some(Claim {
                fence,
                since,
                until: Time(until),
                lease: Span(lease),
                owner,
                counted,
                again,
                former_lane,
            });
        }
        if status.claim.is_some() != (state == State::Claimed) {
            return Err(Damaged("an entry's claim and state disagree"));
        }
        members.finish(status)
    }

    pub fn entry(&mut self, id: Id) -> Result<Entry, Damaged> {
        let (type_name, written_at, data) = (self.text()?, Time(self.number()?), self.text()?);
        if let Some(rest) = self.0.strip_prefix(&[0, 0]) {
            self.0 = rest;
            return Ok(Entry::plain(id, type_name, data, written_at));
        }
        let mut members = self.members()?;
        let text = Text { data, key: members.name()?, lane: members.name()? };
        let labels = Labels {
            type_name: type_name.into(),
            max_attempts: members.number()?.map(|most| most as u32),
            from: members.text()?.map(Identity),
            to: members.text()?.map(Identity),
            origin: members.text()?,
            graph: members.text()?.zip(members.text()?).map(|(iri, rdf)| Graph { iri, rdf }),
            lane_types: members.text()?,
            job: members.next(Decoder::job)?.map(Into::into),
        };
        members.finish(())?;
        Ok(Entry::new(id, written_at, text, &labels, self.status(written_at)?))
    }
}

struct Members<'a, 'd> {
    present: u64,
    decoder: &'d mut Decoder<'a>,
}

impl<'a> Members<'a, '_> {
    fn name(&mut self) -> Result<Option<&'a str>, Damaged> {
        let name = self.next(Decoder::text)?;
        name.map(check_name).transpose().map_err(|_| Damaged("a key or a lane has an impossible length"))
    }

    fn next<T>(&mut self, read: impl FnOnce(&mut Decoder<'a>) -> Result<T, Damaged>) -> Result<Option<T>, Damaged> {
        let is_present = self.present & 1 == 1;
        self.present >>= 1;
        is_present.then(|| read(self.decoder)).transpose()
    }

    fn number(&mut self) -> Result<Option<u64>, Damaged> {
        self.next(Decoder::number)
    }

    fn text(&mut self) -> Result<Option<ArcStr>, Damaged> {
        Ok(self.next(Decoder::text)?.map(ArcStr::from))
    }

    fn finish<T>(self, value: T) -> Result<T, Damaged> {
        if self.present == 0 { Ok(value) } else { Err(Damaged("an entry has members that only a newer version knows")) }
    }
}
