//! Raft's messages, as questions to peers.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{BoxStream, unfold};
use futures_util::{Stream, StreamExt};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{RPCOption, stream_append_sequential};
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse, VoteRequest,
    VoteResponse,
};
use openraft::type_config::alias::SnapshotOf;
use openraft::{RaftNetworkFactory, RaftNetworkV2};

use super::dial::{Dialer, Peer};
use super::message::{Answer, Question};
use super::snapshot;
use crate::storage::Image;
use crate::types::{Types, Vote, position};

type Outcome<T> = Result<T, RPCError<Types>>;

type Appended<'a> = BoxStream<'a, Outcome<AppendResult<Types>>>;

/// How long the news of a commit waits for entries to travel with.
const LINGER: Duration = Duration::from_millis(1);

/// Between offers of a snapshot to a node that has no room for it.
const WHILE_FULL: Duration = Duration::from_secs(3);

pub(crate) struct Network(pub Arc<Dialer>);

/// It keeps to the dialer's time limits, which allow for a message's size, and not to openraft's, which do not.
pub(crate) struct Client {
    dialer: Arc<Dialer>,
    peer: Peer,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Client;

    async fn new_client(&mut self, id: u64, address: &String) -> Client {
        Client { dialer: self.0.clone(), peer: Peer { id, address: address.clone() } }
    }
}

fn unable<T>() -> Outcome<T> {
    Err(Unreachable::new(&io::Error::other("the node could not do what was asked")).into())
}

/// Under load each commit is followed at once by the next round, which would queue behind a message that only
/// announces the commit. The later message says all that the earlier one does.
async fn next_worth_sending<S>(mut input: S) -> Option<(AppendEntriesRequest<Types>, S)>
where
    S: Stream<Item = AppendEntriesRequest<Types>> + Unpin,
{
    let mut request = input.next().await?;
    if request.entries.is_empty()
        && let Ok(Some(later)) = tokio::time::timeout(LINGER, input.next()).await
    {
        request = later;
    }
    Some((request, input))
}

impl Client {
    async fn ask(&self, question: Question) -> Outcome<Answer> {
        self.dialer.ask(&self.peer, &question).await.map_err(|error| Unreachable::new(&error).into())
    }

    async fn canvass(&self, question: Question) -> Outcome<VoteResponse<Types>> {
        if self.dialer.holdings.is_outdated() {
            return unable();
        }
        if let Answer::Vote(response) = self.ask(question).await? { Ok(response) } else { unable() }
    }
}

impl RaftNetworkV2<Types> for Client {
    type SnapshotData = Image;

    async fn append_entries(&mut self, rpc: AppendEntriesRequest<Types>, _: RPCOption) -> Outcome<AppendResult<Types>> {
        let (holdings, committed) = (&self.dialer.holdings, position(rpc.leader_commit));
        holdings.learn_committed(committed);
        let answer = self.ask(Question::Append(rpc, self.dialer.serves.load(Relaxed), holdings.all())).await?;
        if let Answer::Appended(matching) = answer {
            holdings.learn([(self.peer.id, position(matching).min(committed))]);
        }
        answer.into_appended().map_or_else(unable, Ok)
    }

    fn stream_append<'s, S>(&'s mut self, input: S, option: RPCOption) -> BoxFuture<'s, Outcome<Appended<'s>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        stream_append_sequential(self, Box::pin(unfold(input.fuse(), next_worth_sending)), option)
    }

    async fn vote(&mut self, rpc: VoteRequest<Types>, _: RPCOption) -> Outcome<VoteResponse<Types>> {
        self.canvass(Question::Vote(rpc)).await
    }

    async fn pre_vote(&mut self, rpc: VoteRequest<Types>, _: RPCOption) -> Outcome<VoteResponse<Types>> {
        self.canvass(Question::PreVote(rpc)).await
    }

    async fn transfer_leader(
        &mut self,
        rpc: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Outcome<TransferLeaderResponse<Types>> {
        let question = Question::TakeOver(*rpc.from_leader(), *rpc.to_node_id(), rpc.last_log_id().copied());
        if let Answer::Done = self.ask(question).await? { Ok(Ok(())) } else { unable() }
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: SnapshotOf<Types, Image>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let send = async {
            let link = self.dialer.connect(&self.peer).await?;
            let counted = self.dialer.transfers.clone();
            let sent = snapshot::send(link, vote, snapshot.snapshot).await;
            drop(counted);
            if let Some(error) = sent.as_ref().err().filter(|error| error.kind() == io::ErrorKind::StorageFull) {
                tracing::warn!("{} cannot catch up: {error}", self.peer.address);
                tokio::time::sleep(WHILE_FULL).await;
            }
            sent
        };
        tokio::select! {
            closed = cancel => Err(closed.into()),
            sent = send => sent.map(SnapshotResponse::new).map_err(|error| Unreachable::new(&error).into()),
        }
    }
}
