//! Adding, replacing and removing nodes. It runs on the leader.

use std::collections::BTreeSet;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::{ChangeMembers, Instant, RaftMetrics};
use tokio::time::{sleep, timeout};
use tupled_model::error::{Code, Error};

use crate::peer::Standing;
use crate::shared::{Member, Shared};
use crate::types::{Types, position};

/// How long a new node may take to learn that it has been added.
const JOIN_TIME: Duration = Duration::from_secs(30);

type Change = ChangeMembers<u64, String>;

fn conflict(message: String) -> Error {
    Error::new(Code::Conflict, message)
}

/// Adds the node at an address, in place of any other that was there. It votes only once it has caught up.
/// After any failure it can be run again.
pub(crate) async fn add(node: &Shared, address: &str) -> Result<(), Error> {
    let (id, member) = {
        let _turn = node.changing.lock().await;
        let member = leading(node).await?;
        let Standing { node: id, is_outdated, .. } = examine(node, address).await?;
        // An old copy of a folder leaves too, so that it counts towards no majority until it has caught up.
        let must_leave = |(other, known): &(u64, String)| known == address && (*other != id || is_outdated);
        let mut members = node.members();
        if let Some((old, _)) = members.extract_if(.., |member| must_leave(member)).collect::<Vec<_>>().pop() {
            expel(node, member, old).await?;
        }
        if is_outdated {
            let unanswered = |fault| conflict(format!("{address} does not answer ({fault}); add it again"));
            node.dialer.readmit(address).await.map_err(unanswered)?;
        }
        if members.iter().all(|(other, _)| *other != id) {
            change(node, member, Change::AddNodes([(id, address.to_owned())].into())).await?;
        }
        (id, member)
    };
    catch_up(node, member, id, address).await?;
    let _turn = node.changing.lock().await;
    let half_done = |error| Error { code: Code::InDoubt, ..error }.within(format_args!("{address} does not vote yet"));
    change(node, leading(node).await.map_err(half_done)?, Change::AddVoterIds([id].into())).await?;
    tracing::info!("added {address} to the cluster");
    Ok(())
}

pub(crate) async fn remove(node: &Shared, address: &str) -> Result<(), Error> {
    let _turn = node.changing.lock().await;
    let member = leading(node).await?;
    let Some((id, _)) = node.members().into_iter().find(|(_, known)| known == address) else {
        return Err(Error::new(
            Code::NotFound,
            format!("{address} is not a member; `tupled cluster status` lists them"),
        ));
    };
    expel(node, member, id).await?;
    tracing::info!("removed {address} from the cluster");
    Ok(())
}

/// A change of voters takes two entries. After the first, both the old and the new majority are needed.
pub(crate) fn finish_interrupted(member: &Member) {
    let raft = member.raft.clone();
    if raft.metrics().borrow_watched().membership_config.membership().get_joint_config().len() > 1 {
        tokio::spawn(async move { raft.change_membership(Change::AddVoterIds(BTreeSet::new()), false).await.is_ok() });
    }
}

/// A change takes effect as soon as it is in the log, so a leader that is cut off must not even propose one.
async fn leading(node: &Shared) -> Result<&Member, Error> {
    match node.member.get() {
        Some(member) if member.confirm(&node.options).await.is_some() => Ok(member),
        _ => Err(node.unavailable()),
    }
}

/// Says who is at an address, if it is fit to join.
async fn examine(node: &Shared, address: &str) -> Result<Standing, Error> {
    let other = node.dialer.standing(address).await.map_err(|fault| match fault.kind() {
        std::io::ErrorKind::PermissionDenied => conflict(format!("{address} cannot join: {fault}")),
        _ => {
            conflict(format!("{address} does not answer ({fault}); start it first, with --cluster and an empty folder"))
        }
    })?;
    let members = node.members();
    let fault = if other.is_seed {
        "holds a single server's data; start it with an empty folder".into()
    } else if other.cluster.is_some_and(|cluster| Some(&cluster) != node.dialer.cluster.get()) {
        "holds another cluster's data; start it with an empty folder".into()
    } else if let Some((_, known)) = members.iter().find(|(id, known)| *id == other.node && known != address) {
        format!("has the folder of the member {known}")
    } else if !members.iter().any(|(id, known)| *id != other.node && known != address && other.list.contains(known))
        && other.cluster.is_none()
    {
        "has a member list with no other node of this cluster; correct its --cluster".into()
    } else {
        return Ok(other);
    };
    Err(conflict(format!("{address} {fault}")))
}

fn is_heard(node: &Shared, metrics: &RaftMetrics<Types>, id: u64) -> bool {
    let heard = metrics.heartbeat.as_ref().and_then(|heard| *heard.get(&id)?);
    id == metrics.id || heard.is_some_and(|at| Instant::elapsed(&*at) < node.options.silence())
}

async fn expel(node: &Shared, member: &Member, id: u64) -> Result<(), Error> {
    let metrics = member.raft.metrics().borrow_watched().clone();
    let mut voters: BTreeSet<_> = metrics.membership_config.voter_ids().collect();
    if !voters.remove(&id) {
        return change(node, member, Change::RemoveNodes([id].into())).await;
    }
    if voters.is_empty() {
        return Err(conflict("that is the last node that votes; add another first".into()));
    }
    if 2 * voters.iter().filter(|id| is_heard(node, &metrics, **id)).count() <= voters.len() {
        return Err(conflict("the nodes left would have no majority up; bring back or remove the others first".into()));
    }
    change(node, member, Change::RemoveVoters([id].into())).await
}

async fn change(node: &Shared, member: &Member, change: Change) -> Result<(), Error> {
    let raft = member.raft.clone();
    // In a task, so that a caller who hangs up does not leave it half made.
    let changing = tokio::spawn(async move { raft.change_membership(change, false).await.is_ok() });
    if let Ok(Ok(true)) = timeout(node.options.patience() * 2, changing).await {
        return Ok(());
    }
    Err(Error::new(
        Code::InDoubt,
        "a majority has not confirmed the change; see `tupled cluster status`, and repeat it",
    ))
}

async fn catch_up(node: &Shared, member: &Member, id: u64, address: &str) -> Result<(), Error> {
    let goal = position(member.raft.metrics().borrow_watched().last_applied);
    let mut last_heard = std::time::Instant::now();
    loop {
        let metrics = member.raft.metrics().borrow_watched().clone();
        match metrics.replication.as_ref().map(|matched| matched.get(&id)) {
            Some(Some(matched)) if position(*matched) >= goal => return Ok(()),
            Some(_) if is_heard(node, &metrics, id) => last_heard = std::time::Instant::now(),
            Some(_) if last_heard.elapsed() < JOIN_TIME => {}
            _ => {
                let message = format!("{address} is a member, but has not caught up and does not vote; add it again");
                return Err(Error::new(Code::InDoubt, message));
            }
        }
        sleep(Duration::from_millis(50)).await;
    }
}
