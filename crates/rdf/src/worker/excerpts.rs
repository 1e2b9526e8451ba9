//! What one space's worker asks of another's, and what it gets back. Each is JSON, in which a term is spelled once and
//! then known by its position.

use foldhash::HashMap;
use oxrdf::vocab::xsd;
use oxrdf::{BlankNode, Literal, NamedNode, Term};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tupled_model::error::Error;

use crate::refusals::malformed;

/// Up to this many wants, a round costs more than the triples that it brings.
pub const FEW: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Want<T> {
    /// Subject, predicate, object and graph, where they are given.
    #[serde(rename = "q")]
    Quads([Option<T>; 4]),
    /// The names of the graphs, or just whether there is one of this name.
    #[serde(rename = "n")]
    Names(Option<T>),
}

impl<T> Want<T> {
    pub fn map<U>(&self, mut convert: impl FnMut(&T) -> U) -> Want<U> {
        match self {
            Want::Quads(terms) => Want::Quads(terms.each_ref().map(|term| term.as_ref().map(&mut convert))),
            Want::Names(name) => Want::Names(name.as_ref().map(convert)),
        }
    }

    pub fn terms(&self) -> impl Iterator<Item = &T> {
        match self {
            Want::Quads(terms) => terms.iter().flatten(),
            Want::Names(name) => std::slice::from_ref(name).iter().flatten(),
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Wanted {
    pub terms: Vec<String>,
    /// Each with the most matches to send.
    pub wants: Vec<(Want<usize>, usize)>,
    /// For a predicate, the others that will be wanted of the subjects which are found by it. The space that finds them
    /// writes those wants itself, which spares the asker a run.
    pub then: Vec<(usize, Vec<usize>)>,
    /// It was written in that way.
    pub is_sequel: bool,
    /// If terms were taken out, the positions of the asker's wants that each of these stands for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stands_for: Vec<Vec<usize>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Excerpt {
    pub terms: Vec<String>,
    pub quads: Vec<[usize; 4]>,
    pub names: Vec<usize>,
    /// The positions of the wants that have more matches than were sent.
    pub cut: Vec<usize>,
}

impl Wanted {
    pub fn parse(text: &str) -> Result<Wanted, Error> {
        parse(text, |Wanted { terms, wants, then, .. }| {
            let later = then.iter().flat_map(|(_, predicates)| predicates);
            wants.iter().flat_map(|(want, _)| want.terms()).chain(later).all(|at| *at < terms.len())
        })
    }
}

impl Excerpt {
    pub fn parse(text: &str) -> Result<Excerpt, Error> {
        parse(text, |Excerpt { terms, quads, names, .. }| {
            quads.iter().flatten().chain(names).all(|at| *at < terms.len())
        })
    }
}

fn parse<T: DeserializeOwned>(text: &str, is_sound: impl Fn(&T) -> bool) -> Result<T, Error> {
    serde_json::from_str(text).ok().filter(is_sound).ok_or_else(malformed)
}

pub fn print(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("it is plain JSON")
}

/// Gives terms their positions as a message is made.
pub struct Spellings<K> {
    positions: HashMap<K, usize>,
    pub terms: Vec<String>,
    pub bytes: usize,
}

impl<K: Eq + std::hash::Hash> Spellings<K> {
    pub fn new() -> Self {
        Spellings { positions: HashMap::default(), terms: Vec::new(), bytes: 0 }
    }

    pub fn position(&mut self, key: K, term: &Term) -> usize {
        *self.positions.entry(key).or_insert_with(|| {
            let spelled = spell(term);
            self.bytes += spelled.len();
            self.terms.push(spelled);
            self.terms.len() - 1
        })
    }
}

/// The kind comes last, so that reading a term moves no text. Neither a datatype nor a language has a space.
fn spell(term: &Term) -> String {
    match term {
        Term::NamedNode(iri) => [iri.as_str(), ">"].concat(),
        Term::BlankNode(node) => [node.as_str(), "_"].concat(),
        Term::Literal(literal) => match literal.language() {
            Some(language) => [literal.value(), " ", language, "@"].concat(),
            None if literal.datatype() == xsd::STRING => [literal.value(), "'"].concat(),
            None => [literal.value(), " ", literal.datatype().as_str(), "^"].concat(),
        },
    }
}

pub fn term(mut text: String) -> Result<Term, Error> {
    let kind = text.pop();
    let mut last_word = || {
        let word = text.split_off(text.rfind(' ').ok_or_else(malformed)? + 1);
        text.pop();
        Ok::<_, Error>(word)
    };
    Ok(match kind {
        Some('@') => {
            let language = last_word()?;
            Literal::new_language_tagged_literal_unchecked(text, language).into()
        }
        Some('^') => {
            let datatype = NamedNode::new_unchecked(last_word()?);
            Literal::new_typed_literal(text, datatype).into()
        }
        Some('>') => NamedNode::new_unchecked(text).into(),
        Some('_') => BlankNode::new_unchecked(text).into(),
        Some('\'') => Literal::new_simple_literal(text).into(),
        _ => return Err(malformed()),
    })
}

#[cfg(test)]
mod tests {
    use super::{Excerpt, Wanted, term};

    #[test]
    fn a_message_that_makes_no_sense_is_refused() {
        assert!(
            Wanted::parse(r#"{"terms":["a:a>"],"wants":[[{"q":[0,null,null,null]},9]],"then":[],"is_sequel":false}"#)
                .is_ok()
        );
        assert!(
            Wanted::parse(r#"{"terms":["a:a>"],"wants":[[{"q":[1,null,null,null]},9]],"then":[],"is_sequel":false}"#)
                .is_err()
        );
        assert!(Excerpt::parse(r#"{"terms":[],"quads":[],"names":[0],"cut":[]}"#).is_err());
        assert!(["", "é", "x@", "x^"].into_iter().all(|text| term(text.into()).is_err()));
    }
}
