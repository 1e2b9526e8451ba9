//! The W3C's protocols, so that existing RDF tools work unchanged.

mod editing;
mod exchange;
pub(crate) mod media;
mod sparql;
mod store;
mod update;

use axum::Router;
use axum::routing::get;
use tupled_server::Extension;

use crate::service::Rdf;

impl Extension for Rdf {
    fn routes(&self) -> Router {
        let graph = get(store::get).put(store::put).post(store::post).delete(store::delete);
        Router::new()
            .route("/v1/spaces/{space}/sparql", get(sparql::serve).post(sparql::serve))
            .route("/v1/spaces/{space}/graphs", graph.clone())
            .route("/v1/spaces/{space}/graphs/{*name}", graph)
            .with_state(self.clone())
    }
}
