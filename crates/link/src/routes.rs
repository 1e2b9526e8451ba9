//! A server's side of links: the route that neighbours dial, the admin's routes, and metrics.

use std::fmt::Write;
use std::sync::{Arc, Weak};

use axum::body::Bytes;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, UPGRADE};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::Value;
use tupled_hub::Hub;
use tupled_model::access::Access;
use tupled_model::error::{clip, refuse};
use tupled_server::{Login, Refusal, reply_response};

use crate::error::Result;
use crate::layer::Links;
use crate::manage::Command;
use crate::options::Options;
use crate::wire::PROTOCOL;

/// Serves the layer that it made last, since a cluster makes a new hub for each term.
#[derive(Clone)]
pub struct Routes {
    options: Options,
    current: Arc<Mutex<Weak<Links>>>,
}

impl Routes {
    pub fn new(options: Options) -> Routes {
        Routes { options, current: Arc::default() }
    }

    pub fn layer(&self, hub: &Hub) -> Arc<Links> {
        let links = Links::start(hub, self.options.clone());
        *self.current.lock() = Arc::downgrade(&links);
        links
    }

    fn links(&self) -> Result<Arc<Links>> {
        self.current.lock().upgrade().ok_or_else(|| refuse!(TryAgain, "this node is not serving; try again"))
    }

    async fn manage(&self, space: &str, command: Command, access: &Access) -> Result<Response, Refusal> {
        Ok(reply_response(Ok(Some(self.links()?.manage(space, command, access).await?.into_bytes()))))
    }
}

impl tupled_server::Extension for Routes {
    fn routes(&self) -> Router {
        Router::new()
            .route("/v1/spaces/{space}/link", get(accept))
            .route("/v1/spaces/{space}/links", get(list))
            .route("/v1/spaces/{space}/links/{command}", post(command))
            .with_state(self.clone())
    }

    fn metrics(&self, out: &mut String) {
        let reports = self.links().map(|links| links.reports()).unwrap_or_default();
        if reports.is_empty() {
            return;
        }
        let of_links = |name: &str, kind: &str, help: &str, value: &dyn Fn(&Value) -> u64, out: &mut String| {
            _ = writeln!(out, "# HELP tupled_link_{name} {help}.\n# TYPE tupled_link_{name} {kind}");
            let suffix = if kind == "counter" { "_total" } else { "" };
            for (space, report) in &reports {
                for link in report["links"].as_array().into_iter().flatten() {
                    let label = |member: &str| escape(link[member].as_str().unwrap_or_default());
                    let labels =
                        format!(r#"space="{space}",link="{}",direction="{}""#, label("name"), label("direction"));
                    _ = writeln!(out, "tupled_link_{name}{suffix}{{{labels}}} {}", value(link));
                }
            }
        };
        of_links("up", "gauge", "Whether the link is up", &|link| (link["state"] == "up").into(), out);
        for (way, what) in
            ["sent", "received"].into_iter().flat_map(|way| ["entries", "messages", "bytes"].map(|what| (way, what)))
        {
            let value = |link: &Value| link[way][what].as_u64().unwrap_or(0);
            of_links(&format!("{way}_{what}"), "counter", &format!("The {what} {way} over the link"), &value, out);
        }
        let name = "tupled_link_unreachable_spaces";
        _ = writeln!(out, "# HELP {name} The known spaces that cannot be reached.\n# TYPE {name} gauge");
        for (space, report) in &reports {
            let away =
                report["spaces"].as_array().into_iter().flatten().filter(|other| other["state"] == "unreachable");
            _ = writeln!(out, r#"{name}{{space="{space}"}} {}"#, away.count());
        }
    }
}

fn escape(label: &str) -> String {
    label.replace('\\', r"\\").replace('"', r#"\""#).replace(char::is_control, " ")
}

async fn accept(
    State(routes): State<Routes>,
    Path(space): Path<String>,
    Extension(access): Extension<Arc<Access>>,
    Extension(mut login): Extension<Login>,
    request: Request,
) -> Result<Response, Refusal> {
    let asked = request.headers().get(UPGRADE).and_then(|value| value.to_str().ok()).unwrap_or("no protocol");
    if asked != PROTOCOL {
        let asked = clip(asked);
        let error = refuse!(
            Invalid,
            "the versions are incompatible: this server speaks {PROTOCOL}, not {asked}; upgrade the older side"
        );
        return Err(Refusal::with_status(StatusCode::UPGRADE_REQUIRED, error));
    }
    let serve = routes.links()?.admit(&space, access)?;
    tokio::spawn(async move {
        if let Ok(upgraded) = hyper::upgrade::on(request).await {
            serve(Box::new(TokioIo::new(upgraded)), async move { login.revoked().await });
        }
    });
    Ok((StatusCode::SWITCHING_PROTOCOLS, [(CONNECTION, "upgrade"), (UPGRADE, PROTOCOL)]).into_response())
}

async fn list(
    State(routes): State<Routes>,
    Path(space): Path<String>,
    Extension(access): Extension<Arc<Access>>,
) -> Result<Response, Refusal> {
    routes.manage(&space, Command::List {}, &access).await
}

async fn command(
    State(routes): State<Routes>,
    Path((space, name)): Path<(String, String)>,
    Extension(access): Extension<Arc<Access>>,
    body: Bytes,
) -> Result<Response, Refusal> {
    let invalid = |fault: serde_json::Error| refuse!(Invalid, "{:.300}", fault.to_string());
    let members: Value = serde_json::from_slice(if body.is_empty() { b"{}" } else { &body }).map_err(invalid)?;
    let command = serde_json::from_value(serde_json::json!({name: members})).map_err(invalid)?;
    routes.manage(&space, command, &access).await
}
