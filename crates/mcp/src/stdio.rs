//! One agent on standard input and output.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CancelledNotificationParam, ListToolsResult, PaginatedRequestParams,
    RequestId, ServerConfig,
};
use rmcp::service::{NotificationContext, RequestContext, ServerInitializeError};
use rmcp::transport::async_rw::DEFAULT_MAX_LINE_LENGTH;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tupled_model::error::{Error, invalid, refuse};

use crate::agent::{Agent, Space};
use crate::handed::{CallKey, Cancellation, Handed};
use crate::message::{self, Message};
use crate::presence::Presence;
use crate::profile::Profile;
use crate::{ids, tools};

/// How long the calls under way get to finish after the input has ended.
const LAST_CALLS: Duration = Duration::from_secs(1);
/// How long putting an entry back may hold up the exit.
const UNDO_GRACE: Duration = Duration::from_secs(5);
/// The same for removing the agent's entry, which would expire anyway.
const LEAVING_GRACE: Duration = Duration::from_secs(2);

/// What the program around it provides.
pub struct Process {
    /// Whether nobody reads standard output any more.
    pub is_output_closed: fn() -> bool,
    pub warn: fn(&str),
}

pub struct Stdio {
    handler: Arc<Handler>,
    staying: oneshot::Sender<()>,
    present: JoinHandle<()>,
}

struct Handler {
    agent: Agent,
    process: Process,
    session: u128,
    presence: Presence,
    handed: Handed,
    /// Set when nobody is left to receive what a call would take.
    over: watch::Sender<bool>,
}

impl Stdio {
    /// Puts the agent on the board, in the background.
    pub fn start(profile: Profile, space: Arc<dyn Space>, process: Process) -> Stdio {
        let session = ids::random();
        let agent = Agent { profile: profile.in_session(session), space, transport: "stdio" };
        let (presence, handed, over) = Default::default();
        let handler = Arc::new(Handler { agent, process, session, presence, handed, over });
        let (kept, (staying, left)) = (handler.clone(), oneshot::channel());
        let present = tokio::spawn(async move { kept.presence.keep(&kept.agent, async { _ = left.await }).await });
        Stdio { handler, staying, present }
    }

    /// Runs until the input ends.
    pub async fn serve(&self) -> Result<(), Error> {
        match self.handler.clone().serve((input(self.handler.over.clone()), tokio::io::stdout())).await {
            Ok(service) => service.waiting().await.map(drop).map_err(|error| refuse!(TryAgain, "{error}")),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(invalid!("the MCP handshake failed: {error}")),
        }
    }

    /// Puts back what unanswered calls have got, and takes the agent off the board.
    pub async fn finish(self) {
        self.handler.over.send_replace(true);
        self.handler.over.closed().await;
        drop(self.staying);
        _ = tokio::time::timeout(LEAVING_GRACE, self.present).await;
    }
}

/// Standard input, as rmcp is to see it. Sets `ended` when there is no more.
fn input(ended: watch::Sender<bool>) -> DuplexStream {
    let (ours, mut theirs) = tokio::io::duplex(1 << 16);
    tokio::spawn(async move {
        let mut stdin = BufReader::new(tokio::io::stdin());
        let mut line = Vec::new();
        // An overlong line passes in pieces, for rmcp to refuse.
        while let Ok(1..) = (&mut stdin).take(DEFAULT_MAX_LINE_LENGTH as u64 + 1).read_until(b'\n', &mut line).await {
            let wrapped = Message::read(&line).wrapped();
            if theirs.write_all(wrapped.as_ref().map_or(&line[..], String::as_bytes)).await.is_err() {
                break;
            }
            line.clear();
        }
        ended.send_replace(true);
    });
    ours
}

impl Handler {
    /// Ends `grace` after the agent has left. The process does not exit while this is awaited.
    fn outstayed(&self, grace: Duration) -> impl Future<Output = ()> + use<> {
        let mut over = self.over.subscribe();
        async move {
            drop(over.wait_for(|over| *over).await);
            tokio::time::sleep(grace).await;
        }
    }

    fn key(&self, id: &RequestId) -> CallKey {
        CallKey::new(self.session, &id.to_string())
    }

    async fn undo(&self, request_id: String) {
        let cause = tokio::select! {
            undone = self.agent.undo(request_id) => undone.err().map(|error| error.message),
            () = self.outstayed(UNDO_GRACE) => Some("the server did not answer".to_owned()),
        };
        if let Some(cause) = cause {
            (self.process.warn)(&format!("cannot put back what a cancelled call may have got: {cause}"));
        }
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        tools::introduction(&self.agent)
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
        let (tool, call) = (tools::find(&request)?, self.key(&context.id));
        let request_id = self.handed.begin(call);
        let work = async {
            self.presence.notice(&self.agent).await;
            tools::run(&self.agent, tool, message::unwrapped(&request)?, &request_id).await
        };
        // The library cancels a call that is dropped, which puts back what it took.
        let outcome = tokio::select! {
            biased;
            () = context.ct.cancelled() => Err(tools::cancelled()),
            outcome = work => outcome,
            () = self.outstayed(LAST_CALLS) => Err(tools::cancelled()),
        };
        self.handed.answer(call);
        if outcome.is_ok() && (self.process.is_output_closed)() {
            self.undo(request_id).await;
        }
        Ok(tools::respond(outcome))
    }

    /// A host ignores a reply that crosses its cancellation, so what that reply held has reached nobody.
    async fn on_cancelled(&self, notice: CancelledNotificationParam, _: NotificationContext<RoleServer>) {
        let cancellation = notice.request_id.map(|id| self.handed.cancel(self.key(&id), Instant::now()));
        if let Some(Cancellation::Undo(request_id)) = cancellation {
            self.undo(request_id).await;
        }
    }
}
