//! One request and its reply.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::Request;
use axum::response::Response;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, DiscoverResult, ListToolsResult, PaginatedRequestParams, ProtocolVersion,
    ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tupled_model::error::Code;

use crate::agent::Agent;
use crate::{message, tools};

/// The server remembers a request for this long.
const UNDO_WINDOW: Duration = Duration::from_secs(120);
const PAUSE: Duration = Duration::from_millis(500);

/// Dropping it ends the call.
pub async fn answer(handler: Handler, request: Request<Body>) -> Response {
    // The server has dealt with the host's name and the body's size, by its own flags.
    let config = StreamableHttpServerConfig::default().disable_allowed_hosts().with_max_request_body_bytes(usize::MAX);
    let config = config.with_legacy_session_mode(false).with_json_response(true);
    let service =
        StreamableHttpService::new(move || Ok(handler.clone()), Arc::new(NeverSessionManager::default()), config);
    service.handle(request).await.map(Body::new)
}

#[derive(Clone)]
pub struct Handler {
    pub agent: Arc<Agent>,
    /// Those of a tool call, which rmcp is not shown.
    pub arguments: Option<Arc<str>>,
    pub request_id: String,
    pub is_stateless: bool,
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        tools::introduction(&self.agent)
    }

    /// Points a host to the versions that have sessions. Only those tell apart agents with no name, show when one has
    /// left, and let a cancellation follow its reply.
    async fn discover(&self, _: RequestContext<RoleServer>) -> Result<DiscoverResult, ErrorData> {
        let mut versions = ProtocolVersion::KNOWN_VERSIONS.to_vec();
        versions.retain(|version| version.has_initialize() || self.is_stateless);
        Ok(DiscoverResult::from_server_info(versions, self.get_info()))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(tools::list())
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = tools::find(&request)?;
        let work = async {
            let arguments = self.arguments.as_deref().map_or_else(|| message::unwrapped(&request), Ok)?;
            tools::run(&self.agent, tool, arguments, &self.request_id).await
        };
        let outcome = context.ct.run_until_cancelled(work).await.unwrap_or_else(|| Err(tools::cancelled()));
        if outcome.as_ref().is_err_and(|error| error.code == Code::InDoubt) {
            drop(Undo::new(&self.agent, self.request_id.clone()));
        }
        Ok(tools::respond(outcome))
    }
}

/// Puts back what a call has handed out when it is dropped, as it is when the caller hangs up.
pub struct Undo {
    agent: Arc<Agent>,
    request_id: Option<String>,
}

impl Undo {
    pub fn new(agent: &Arc<Agent>, request_id: String) -> Undo {
        Undo { agent: agent.clone(), request_id: Some(request_id) }
    }

    pub fn dismiss(mut self) {
        self.request_id = None;
    }

    /// Waits for one try, and leaves any more to the background.
    pub async fn now(self) {
        if let Some(request_id) = self.request_id.clone()
            && self.agent.undo(request_id).await.is_ok()
        {
            self.dismiss();
        }
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        let (Some(request_id), Ok(runtime)) = (self.request_id.take(), tokio::runtime::Handle::try_current()) else {
            return;
        };
        let (agent, began) = (self.agent.clone(), Instant::now());
        runtime.spawn(async move {
            while let Err(error) = agent.undo(request_id.clone()).await {
                if !matches!(error.code, Code::TryAgain | Code::InDoubt) || began.elapsed() > UNDO_WINDOW {
                    return tracing::warn!(%error, "cannot put back what an agent's cancelled call may have got");
                }
                tokio::time::sleep(PAUSE).await;
            }
        });
    }
}
