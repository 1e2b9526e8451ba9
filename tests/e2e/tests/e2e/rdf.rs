//! Graphs through the Rust library.

use serde_json::Value;
use tupled::{Code, Format, Space};
use tupled_e2e::Server;

const NARROWER: &str = "<urn:cost> <http://www.w3.org/2000/01/rdf-schema#subPropertyOf> <urn:price> .";
const PRICED: &str = "{ ?order <urn:price> 250 }";

#[tokio::test]
async fn graphs_are_written_queried_and_taken_across_vocabularies() {
    let server = Server::in_memory().await;
    let space = server.connect().await;
    space.write_graph("vocabulary", NARROWER, Format::Turtle).await.unwrap();
    let written = space.write_graph("order", "<urn:a> <urn:cost> 250 .", Format::Turtle).graph("urn:g").await.unwrap();
    assert_eq!(written.graph.as_deref(), Some("urn:g"));

    assert_eq!(space.query(format!("ASK {PRICED}")).await.unwrap()["boolean"], false);
    assert_eq!(space.query(format!("ASK {PRICED}")).mediation(true).await.unwrap()["boolean"], true);
    assert!(space.take::<Value>("order").r#where(PRICED).wait("0").await.unwrap().is_none());
    let order = space.take::<Value>("order").r#where(PRICED).mediation(true).format(Format::JsonLd).await.unwrap();
    let triples: Value = serde_json::from_str(&order.rdf.unwrap()).unwrap();
    assert_eq!(triples[0]["urn:price"][0]["@value"], "250");
}

#[tokio::test]
async fn an_embedded_space_refuses_rdf() {
    let refusal = Space::in_memory().write_graph("order", NARROWER, Format::Turtle).await.unwrap_err();
    assert_eq!(refusal.code(), Code::Invalid);
}
