//! RDF/XML.
//!
//! Its parser knows RDF but only part of XML. So an XML parser reads the document first, and hands on a plain copy:
//! whole, with entities expanded, line ends normalised, each text in one piece and each `xml:base` absolute.

use foldhash::HashMap;
use oxiri::Iri;
use oxrdf::Triple;
use oxrdfxml::RdfXmlParser;
use roxmltree::{Document, NS_XML_URI, Node, ParsingOptions, TextPos};
use tupled_model::error::{Error, clip};

use crate::refusals::{invalid, too_much};

/// Entities may add this many times a document's own size, beyond [`FREE_GROWTH`].
const MOST_GROWTH: usize = 16;
const FREE_GROWTH: usize = 1 << 20;
/// The XML parser's own limit.
const DEEPEST_ENTITY: usize = 10;

pub fn read(text: &str, base: Iri<String>, mut accept: impl FnMut(Triple) -> Result<(), Error>) -> Result<(), Error> {
    // Editors and string literals put blank lines before the declaration, where XML allows nothing.
    let body = text.trim_start();
    let skipped = &text[..text.len() - body.len()];
    let located = |(at, reason): Fault| {
        let (line, margin) = (skipped.matches('\n').count(), skipped.rsplit('\n').next().unwrap_or_default().len());
        let column = at.col as usize + if at.row == 1 { margin } else { 0 };
        invalid(format!("line {}, column {column}: {reason:.300}", line + at.row as usize))
    };
    if growth(body) > body.len().saturating_mul(MOST_GROWTH).saturating_add(FREE_GROWTH) {
        return Err(too_much(format!("the document's entities make it over {MOST_GROWTH} times as long; use fewer")));
    }
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    let document = Document::parse_with_options(body, options).map_err(|fault| located(explain(&fault, body)))?;
    let plain = Plain::of(&document, &base).map_err(located)?;
    let parser = RdfXmlParser::new().with_base_iri(base.into_inner()).map_err(|fault| invalid(fault.to_string()))?;
    let mut parser = parser.for_slice(&plain.text);
    while let Some(triple) = parser.next() {
        let at = || document.text_pos_at(plain.origin(parser.buffer_position() as usize));
        accept(triple.map_err(|fault| located((at(), fault.to_string())))?)?;
    }
    Ok(())
}

/// Mends XML that the serializers wrote. They leave a literal's carriage returns bare, which a reader takes for line ends.
pub fn keep_returns(xml: &str) -> String {
    xml.replace('\r', "&#13;")
}

type Fault = (TextPos, String);

fn explain(fault: &roxmltree::Error, text: &str) -> Fault {
    use roxmltree::Error::{NoRootNode, UnclosedRootNode, UnexpectedEndOfStream, UnknownEntityReference};
    let column = text.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
    let end = TextPos::new(text.split('\n').count() as u32, column as u32);
    match fault {
        _ if matches!(fault, NoRootNode | UnclosedRootNode | UnexpectedEndOfStream) || fault.pos() == end => {
            (end, "the document ends too soon; it may have been cut short".into())
        }
        UnknownEntityReference(name, at) => {
            (*at, format!("the entity &{}; has no value in the document, and nothing is fetched", clip(name)))
        }
        _ => (fault.pos(), fault.to_string().replacen(&format!(" at {}", fault.pos()), "", 1)),
    }
}

/// No less than the bytes that entities add. The XML parser bounds their nesting, but not the uses of a long one.
fn growth(text: &str) -> usize {
    let declaration = |(at, keyword): (usize, &str)| {
        let rest = text[at + keyword.len()..].strip_prefix(char::is_whitespace)?;
        let (name, rest) = rest.trim_start().split_once(char::is_whitespace)?;
        let quote = rest.trim_start().chars().next().filter(|quote| "\"'".contains(*quote))?;
        Some((name, rest.split(quote).nth(1)?))
    };
    let entities: Vec<_> = text.match_indices("<!ENTITY").filter_map(declaration).collect();
    let added = |text: &str, sizes: &HashMap<&str, usize>| {
        let references = text.split('&').skip(1).filter_map(|rest| sizes.get(rest.split_once(';')?.0));
        references.fold(0, |sum: usize, size| sum.saturating_add(*size))
    };
    let mut sizes = HashMap::default();
    for (name, value) in std::iter::repeat_n(&entities, DEEPEST_ENTITY + 1).flatten() {
        let size = value.len().saturating_add(added(value, &sizes));
        sizes.insert(*name, size.max(sizes.get(name).copied().unwrap_or(0)));
    }
    added(text, &sizes)
}

#[derive(Default)]
struct Plain {
    text: String,
    /// Where each tag and text starts here, and where its node starts in the document.
    origins: Vec<(usize, usize)>,
}

impl Plain {
    fn of(document: &Document<'_>, base: &Iri<String>) -> Result<Plain, Fault> {
        let mut plain = Plain::default();
        // The open elements, and the bases that some of them set.
        let (mut open, mut bases) = (Vec::<Node<'_, '_>>::new(), Vec::<(Node<'_, '_>, Iri<String>)>::new());
        for node in document.root_element().descendants().filter(|node| node.is_element() || node.is_text()) {
            while let Some(element) = open.pop_if(|element| Some(*element) != node.parent()) {
                bases.pop_if(|(owner, _)| *owner == element);
                plain.end_tag(element);
            }
            if node.is_text() {
                plain.start(node);
                plain.escaped(node.text().unwrap_or_default());
                continue;
            }
            let resolve = |given: &str| {
                bases.last().map_or(base, |(_, base)| base).resolve(given).map_err(|fault| {
                    (
                        document.text_pos_at(node.range().start),
                        format!("xml:base {:?} is not an IRI: {fault}", clip(given)),
                    )
                })
            };
            let own = node.attribute((NS_XML_URI, "base")).map(resolve).transpose()?;
            plain.start_tag(node, own.as_ref());
            bases.extend(own.map(|own| (node, own)));
            open.push(node);
        }
        while let Some(element) = open.pop() {
            plain.end_tag(element);
        }
        Ok(plain)
    }

    /// The start in the document of what was last read before `offset`.
    fn origin(&self, offset: usize) -> usize {
        let read = &self.origins[..self.origins.partition_point(|(start, _)| *start < offset)];
        read.last().map_or(0, |(_, origin)| *origin)
    }

    fn start(&mut self, node: Node<'_, '_>) {
        self.origins.push((self.text.len(), node.range().start));
    }

    fn start_tag(&mut self, element: Node<'_, '_>, base: Option<&Iri<String>>) {
        self.start(element);
        self.text.extend(["<", written_name(element)]);
        let inherited = || element.parent().into_iter().flat_map(|parent| parent.namespaces());
        if !element.namespaces().eq(inherited()) {
            for namespace in element.namespaces().filter(|namespace| !inherited().any(|outer| outer == *namespace)) {
                let name = namespace.name().map_or("xmlns".into(), |prefix| format!("xmlns:{prefix}"));
                self.attribute(&name, namespace.uri());
            }
        }
        for attribute in element.attributes() {
            let name = &element.document().input_text()[attribute.range_qname()];
            self.attribute(name, base.filter(|_| name == "xml:base").map_or(attribute.value(), Iri::as_str));
        }
        self.text.push('>');
    }

    fn end_tag(&mut self, element: Node<'_, '_>) {
        self.start(element);
        self.text.extend(["</", written_name(element), ">"]);
    }

    fn attribute(&mut self, name: &str, value: &str) {
        self.text.extend([" ", name, "=\""]);
        self.escaped(value);
        self.text.push('"');
    }

    fn escaped(&mut self, text: &str) {
        for character in text.chars() {
            match character {
                '<' => self.text.push_str("&lt;"),
                '&' => self.text.push_str("&amp;"),
                '"' => self.text.push_str("&quot;"),
                plain => self.text.push(plain),
            }
        }
    }
}

/// With its prefix, which an XML literal keeps.
fn written_name<'a>(element: Node<'_, 'a>) -> &'a str {
    let tag = &element.document().input_text()[element.range().start + 1..];
    tag.split([' ', '\t', '\r', '\n', '/', '>']).next().unwrap_or(tag)
}
