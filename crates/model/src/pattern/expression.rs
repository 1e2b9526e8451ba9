//! Regular expressions. They are slow to compile and large, so the whole process shares each and counts its memory.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use foldhash::HashMap;
use regex_automata::meta::Regex;
use regex_syntax::hir::{Hir, HirKind};

use crate::error::{Error, clip, invalid, refuse};

const LARGEST: usize = 1 << 20;
/// What a search may remember of the states that it has met.
const STATES: usize = 128 << 10;
/// Beyond this, expressions that nothing uses are forgotten.
const CACHE: usize = 4 << 20;

static COMPILED: LazyLock<Mutex<HashMap<Box<str>, Arc<Expression>>>> = LazyLock::new(Mutex::default);
static BYTES: AtomicUsize = AtomicUsize::new(0);

/// Whether to compile an expression that is not in the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiling {
    Allowed,
    /// It is refused with `TRYAGAIN`, so that the caller can try on a thread that nobody else waits for.
    Refused,
}

#[derive(Debug)]
pub(super) struct Expression {
    pub text: Box<str>,
    pub effort: usize,
    pub bytes: usize,
    regex: Regex,
}

/// Roughly the memory of all compiled expressions.
pub fn bytes_in_use() -> usize {
    BYTES.load(Relaxed)
}

/// Frees the expressions that nothing uses.
pub fn forget_unused() {
    COMPILED.lock().unwrap_or_else(PoisonError::into_inner).retain(|_, known| Arc::strong_count(known) > 1);
}

impl Expression {
    pub fn get(text: &str, compiling: Compiling) -> Result<Arc<Expression>, Error> {
        let cache = || COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = cache().get(text) {
            return Ok(known.clone());
        }
        if compiling == Compiling::Refused {
            return Err(refuse!(TryAgain, "an expression has yet to be compiled"));
        }
        if bytes_in_use() > CACHE {
            forget_unused();
        }
        let compiled = Expression::compile(text).map_err(|fault| {
            // The library draws a diagram above the line that gives the cause.
            let cause = fault.lines().last().unwrap_or_default().trim_start_matches("error: ");
            invalid!("$regex {:?} is not a usable regular expression: {cause}", clip(text))
        })?;
        Ok(cache().entry(text.into()).or_insert(Arc::new(compiled)).clone())
    }

    fn compile(text: &str) -> Result<Expression, String> {
        let syntax = regex_syntax::parse(text).map_err(|fault| fault.to_string())?;
        let config = Regex::config().nfa_size_limit(Some(LARGEST)).hybrid_cache_capacity(STATES);
        let config = config.which_captures(regex_automata::nfa::thompson::WhichCaptures::Implicit);
        let regex = Regex::builder().configure(config).build_from_hir(&syntax).map_err(|fault| {
            fault.size_limit().map_or(fault.to_string(), |most| format!("its compiled size is over {most} bytes"))
        })?;
        let effort = 8 * positions(&syntax);
        // Searching adds tables in proportion to the expression, and to the states that it can meet.
        let bytes = 2 * regex.memory_usage() + (256 * effort).min(2 * STATES);
        BYTES.fetch_add(bytes, Relaxed);
        Ok(Expression { text: text.into(), effort, bytes, regex })
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.regex.is_match(text)
    }
}

impl Drop for Expression {
    fn drop(&mut self) {
        BYTES.fetch_sub(self.bytes, Relaxed);
    }
}

/// How many places in the expression a search can be at together.
fn positions(syntax: &Hir) -> usize {
    match syntax.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Repetition(repetition) => {
            positions(&repetition.sub).saturating_mul(repetition.max.unwrap_or(repetition.min).max(1) as usize)
        }
        kind => kind.subs().iter().map(positions).fold(0, usize::saturating_add).max(1),
    }
    .min(LARGEST)
}
