//! RDF/XML, JSON-LD, the explaining of SPARQL's errors, long numbers, and media types. The first byte chooses one.

use tupled_rdf::{Syntax, fuzzing};

/// The libraries' parsers recurse, and SPARQL's also backtracks. A server leaves them to a worker that it can kill.
const MOST_BRACKETS: usize = 10;

pub fn run(input: &[u8]) {
    let Some((choice, Ok(text))) = input.split_first().map(|(choice, rest)| (choice, str::from_utf8(rest))) else {
        return;
    };
    let (first, rest) = text.split_once('\n').unwrap_or_default();
    let is_shallow = text.matches(['(', '[', '{']).count() <= MOST_BRACKETS;
    match choice % 6 {
        0 | 1 => fuzzing::document(text, Syntax::RdfXml),
        2 if is_shallow => fuzzing::document(text, Syntax::JsonLd),
        3 if is_shallow => fuzzing::sparql(text),
        4 => fuzzing::numbers(first, rest),
        5 => fuzzing::body(first, rest),
        _ => {}
    }
}

pub fn samples() -> Vec<Vec<u8>> {
    crate::texts::bytes([
        concat!(
            "0\n <?xml version=\"1.0\"?><!DOCTYPE r [<!ENTITY a \"urn:a\"><!ENTITY b '&a;:b'>]>\r\n",
            r#"<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns="urn:x:" xml:base="d/">"#,
            r#"<Thing r:about="&b;" xml:lang="en-GB"><name>a &amp; <![CDATA[<b>]]><!-- c -->&#13;</name>"#,
            r#"<part xml:base="../e" r:resource="f"/><note r:parseType="Literal"><i k="&quot;">x</i></note>"#,
            r#"<list r:parseType="Collection"><Thing r:nodeID="n"/></list><n r:datatype="&a;" r:ID="s">1</n>"#,
            "</Thing></r:RDF>",
        ),
        concat!(
            r#"2{"@context":{"@vocab":"urn:v:"},"@id":"g","#,
            r#""@graph":[{"@id":"_:a","@type":"T","p":[1.5,{"@value":"x","@language":"EN"}]}]}"#,
        ),
        "3PREFIX s: <urn:s:>\nSELECT ?a (COUNT(?b) AS ?n) { ?a s:p/t:é ?b FILTER(TRUE) } # \"\nGROUP BY ?b",
        "3DELETE { ?a <p> '''x''' } WHERE { ?a ?b False. } ; COPY SILENT <a> TO DEFAULT",
        "4-123456789012345678901234.50\n+.000000000000000000007",
        "5text/*;q=0.5, application/ld+json; charset=\"latin1\"\n{}",
        concat!(
            "5multipart/form-data; boundary=b\n--b\r\n",
            "Content-Disposition: form-data; name=\"f\"; filename=\"a.ttl\"\r\n\r\n<a> <b> <c> .\r\n--b--\r\n",
        ),
    ])
}
