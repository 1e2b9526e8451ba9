//! The routes of the SPARQL Protocol and the Graph Store Protocol.

use serde_json::{Value, json};
use tupled_model::parameter::Param;

use super::paths::route;
use super::requests::{idempotency_key, preconditions, schema_of, space};
use super::shapes::{json_content, list, named, object, text};

const RDF: &[&str] = &[
    "text/turtle",
    "application/n-triples",
    "application/rdf+xml",
    "application/ld+json",
    "application/trig",
    "application/n-quads",
];
const RESULTS: &[&str] =
    &["application/sparql-results+json", "application/sparql-results+xml", "text/csv", "text/tab-separated-values"];

pub(super) fn paths() -> [(&'static str, Value); 3] {
    let by_query = [
        option("graph", "The graph's IRI. A `POST` that names no graph makes one", text()),
        option("default", "Names the default graph, whatever its value", text()),
    ];
    let description = "The rest of the URL, which as a whole is the graph's IRI";
    let by_path =
        [json!({"name": "path", "in": "path", "required": true, "description": description, "schema": text()})];
    [
        ("/v1/spaces/{space}/sparql", sparql()),
        ("/v1/spaces/{space}/graphs", graph_store("graph", &by_query)),
        ("/v1/spaces/{space}/graphs/{path}", graph_store("graph_by_path", &by_path)),
    ]
}

fn sparql() -> Value {
    let graphs = |name, description| option(name, description, list(text()));
    let common = [
        space(),
        of_operations(Param::Mediation),
        of_operations(Param::Scope),
        graphs("default-graph-uri", "The graphs that make up a query's default graph"),
        graphs("named-graph-uri", "A query's named graphs"),
    ];
    let media_types = [RESULTS, RDF].concat();

    let mut query = option("query", "A SPARQL query", text());
    (query["required"], query["example"]) = (json!(true), json!("ASK { ?s ?p ?o }"));
    let mut get = negotiated("get_sparql", "Run a SPARQL query", [&common[..], &[query]].concat(), &media_types);

    let of_updates = [
        graphs("using-graph-uri", "The graphs that make up an update's default graph"),
        graphs("using-named-graph-uri", "An update's named graphs"),
        idempotency_key(),
    ];
    let parameters = [&common[..], &of_updates].concat();
    let mut post = negotiated("post_sparql", "Run a SPARQL query or update", parameters, &media_types);
    post["requestBody"] = json!({"required": true, "content": {
        "application/sparql-query": {"schema": text()},
        "application/sparql-update": {"schema": text()},
        "application/x-www-form-urlencoded": {"schema": object(json!({"query?": text(), "update?": text()}))},
    }});
    post["responses"]["204"] = json!({"description": "The update has been applied"});
    let description = "With a `scope`, the linked spaces that did not answer, as a JSON array";
    for route in [&mut get, &mut post] {
        route["responses"]["200"]["headers"]["Tupled-Unreachable"] =
            json!({"description": description, "schema": text()});
    }
    json!({"get": get, "post": post})
}

fn graph_store(noun: &str, naming: &[Value]) -> Value {
    let parameters = |more: &[Value]| [&[space()], naming, &preconditions(), more].concat();
    let mediation = [of_operations(Param::Mediation)];
    let mut get = negotiated(&format!("get_{noun}"), "Get a graph", parameters(&mediation), RDF);
    get["responses"]["304"] = json!({"description": "The graph has the `ETag` in `If-None-Match`"});

    let change = |method: &str, summary, more: &[Value]| {
        let parameters = parameters(&[more, &[idempotency_key()]].concat());
        let mut change = route(&format!("{method}_{noun}"), "rdf", summary, parameters, Value::Null);
        if let Some(responses) = change["responses"].as_object_mut() {
            responses.remove("200");
            responses.insert("204".into(), json!({"description": "Done"}));
        }
        change
    };
    let store = |method, summary| {
        let mut store = change(method, summary, &[of_operations(Param::Ttl)]);
        let content: Value = RDF.iter().map(|&media_type| (media_type, json!({"schema": text()}))).collect();
        store["requestBody"] = json!({"required": true, "content": content});
        let location = json!({"description": "The graph's IRI, if the server chose it", "schema": text()});
        store["responses"]["201"] = json!({"description": "The graph is new", "headers": {"Location": location}});
        store
    };
    json!({
        "get": get,
        "put": store("put", "Make or replace a graph"),
        "post": store("post", "Add triples to a graph"),
        "delete": change("delete", "Remove a graph", &[]),
    })
}

fn negotiated(name: &str, summary: &str, parameters: Vec<Value>, media_types: &[&str]) -> Value {
    let content: Value = media_types.iter().map(|&media_type| (media_type, json!({}))).collect();
    let success = json!({"description": "In the form that `Accept` chooses", "content": content});
    let mut route = route(name, "rdf", summary, parameters, success);
    let description = "`INVALID`: `Accept` names no form that can be given";
    route["responses"]["406"] = json!({"description": description, "content": json_content(named("Error"))});
    route
}

fn option(name: &str, description: &str, schema: Value) -> Value {
    json!({"name": name, "in": "query", "description": description, "schema": schema})
}

fn of_operations(param: Param) -> Value {
    option(param.name(), param.help(), schema_of(param))
}
