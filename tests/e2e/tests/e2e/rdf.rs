//! Graphs through the Rust library.

use std::time::Duration;

use serde_json::{Value, json};
use tupled::blocking::Block;
use tupled::{Code, Format, Scope, Space};
use tupled_e2e::{Server, eventually};

const NARROWER: &str = "<urn:cost> <http://www.w3.org/2000/01/rdf-schema#subPropertyOf> <urn:price> .";
const PRICED: &str = "{ ?order <urn:price> 250 }";
const EVERY_PAIRING: &str = "?a ?b ?c . ?d ?e ?f . ?g ?h ?i . ?j ?k ?l . ?m ?n ?o";

#[tokio::test]
async fn graphs_are_written_queried_and_taken_across_vocabularies() {
    let server = Server::in_memory().await;
    write_query_and_take(server.connect().await).await;
}

#[test]
fn an_embedded_space_has_graphs_even_with_no_runtime() {
    write_query_and_take(Space::in_memory()).block();
}

/// Its number runs it before this program becomes a worker, as a shared library's would be.
#[cfg(target_os = "linux")]
#[used]
#[expect(unsafe_code)]
#[unsafe(link_section = ".init_array.00200")]
static BANNER: extern "C" fn() = {
    extern "C" fn print() {
        if std::env::var_os("TUPLED_RDF_WORKER").is_some() {
            println!("Some library, version 1");
        }
    }
    print
};

#[tokio::test]
async fn a_host_whose_libraries_print_as_they_load_has_graphs() {
    assert_eq!(Space::in_memory().query("ASK {}").await.unwrap()["boolean"], true);
}

async fn write_query_and_take(space: Space) {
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
async fn a_runaway_query_in_an_embedded_space_gives_limit_and_the_program_goes_on() {
    let space = Space::in_memory();
    let triples: String = (0..200).map(|n| format!("<urn:a> <urn:price> {} . ", 250 + n)).collect();
    space.write_graph("order", triples, Format::Turtle).await.unwrap();
    let (long, roomy) = (Duration::from_secs(120), 1 << 30);
    let runaways = [
        (
            format!("SELECT (COUNT(*) AS ?all) {{ {EVERY_PAIRING} }}"),
            Duration::from_millis(300),
            roomy,
            "stopped after",
        ),
        (format!("SELECT * {{ {EVERY_PAIRING} }} ORDER BY ?o"), long, 8 << 20, "more memory"),
        (format!("ASK {}{}", "{".repeat(1_000_000), "}".repeat(1_000_000)), long, roomy, "nests too deeply"),
    ];
    for (query, time, memory, cause) in runaways {
        space.limit_queries(time, memory).unwrap();
        let refusal = space.query(query).await.unwrap_err();
        assert!(refusal.code() == Code::Limit && refusal.to_string().contains(cause), "{refusal}");
        space.limit_queries(long, roomy).unwrap();
        assert_eq!(space.query(format!("ASK {PRICED}")).await.unwrap()["boolean"], true);
    }
}

#[tokio::test]
async fn an_embedded_space_answers_its_server_and_queries_its_mirror_offline() {
    let server = Server::in_memory().await;
    let (office, laptop) = (server.connect().await, Space::in_memory());
    office.write_graph("vocabulary", NARROWER, Format::Turtle).await.unwrap();
    laptop.write_graph("order", "<urn:a> <urn:cost> 250 .", Format::Turtle).await.unwrap();
    let link = json!({"url": server.url(), "mirror": {"into": "copy", "type": "vocabulary"}});
    laptop.write("sys.link", link).key("office").await.unwrap();
    for space in [&office, &laptop] {
        let asked = space.query(format!("ASK {PRICED}")).scope(Scope::All).mediation(true).wait("1m");
        let result = asked.await.unwrap().unwrap();
        assert_eq!((&result["boolean"], &result["unreachable"]), (&json!(true), &json!([])));
    }
    let found = office.read::<Value>("order").r#where(PRICED).mediation(true).scope(Scope::All).wait("1m");
    assert!(found.await.unwrap().is_some());

    let copy = laptop.with_name("copy").unwrap();
    eventually("the mirror to fill", async || copy.count("vocabulary").await.unwrap().count == 1).await;
    drop((office, server));
    assert_eq!(copy.query("ASK { ?narrower ?relation <urn:price> }").await.unwrap()["boolean"], true);
}
