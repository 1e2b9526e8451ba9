//! How a node comes to belong to a cluster, and finds out why it cannot.
//!
//! A cluster is founded only when every node on the list answers, and none of them has one. So however many folders
//! are lost, no second cluster forms while any node of the first is left, whether that is running or not.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use crate::identity::Identity;
use crate::peer::Standing;
use crate::shared::{Phase, Shared};
use crate::standings::{Standings, answered, ask_all};
use crate::storage::{aside, clear_foundation, lay_foundation, or_stop};
use crate::types::random_id;

const WHILE_FORMING: Duration = Duration::from_millis(150);
const WHILE_REFUSED: Duration = Duration::from_millis(500);

enum Step {
    Found(BTreeMap<u64, String>),
    Join(u64),
    /// Nothing is wrong.
    Wait(String),
    Refuse(String),
}

/// Founds or joins a cluster if need be, and from then on explains any lack of a leader.
pub(crate) async fn run(node: Arc<Shared>, mut identity: Identity) {
    while identity.cluster.is_none() {
        let (store, retention) = (node.store.clone(), node.options.journal.retention());
        identity.cluster = match decide(&node.standing(), &ask_all(&node, &node.options.members).await) {
            Step::Found(members) => {
                or_stop(aside(move || lay_foundation(&store, members.into(), retention)).await);
                Some(random_id())
            }
            Step::Join(cluster) => {
                or_stop(aside(move || clear_foundation(&store)).await);
                Some(cluster)
            }
            Step::Wait(reason) => {
                report(&node, Some(reason), false);
                sleep(WHILE_FORMING).await;
                continue;
            }
            Step::Refuse(reason) => {
                report(&node, Some(reason), true);
                sleep(WHILE_REFUSED).await;
                continue;
            }
        };
        identity.list.clone_from(&node.options.members);
        identity.write(&node.store);
        if let Err(error) = node.take_part(identity.clone()).await {
            return report(&node, Some(error.to_string()), true);
        }
    }
    let mut may_lead = false;
    loop {
        if !may_lead {
            match take_place(&node).await {
                Ok(taken) => may_lead = taken,
                Err(reason) => {
                    report(&node, Some(reason), true);
                    sleep(WHILE_REFUSED).await;
                    continue;
                }
            }
        }
        if node.dialer.holdings.is_barred() {
            report(&node, Some(outdated(&node)), true);
        } else if node.has_leader() {
            report(&node, None, false);
        } else {
            let mut addresses: Vec<_> = node.members().into_iter().map(|(_, address)| address).collect();
            addresses.extend_from_slice(&node.options.members);
            addresses.sort_unstable();
            addresses.dedup();
            report(&node, diagnose(&node.standing(), &ask_all(&node, &addresses).await), true);
        }
        sleep(if may_lead { WHILE_REFUSED } else { WHILE_FORMING }).await;
    }
}

fn outdated(node: &Shared) -> String {
    let own = node.members().into_iter().find(|(id, _)| *id == node.dialer.node);
    format!(
        "this folder lacks commits that the node once had, so it is an old copy or has been damaged, and the node may \
         not vote; start it with its newest folder, or put it back in with `tupled cluster add {}`",
        own.map_or("ADDRESS".into(), |(_, address)| address)
    )
}

/// Lets the node stand for election, if it is the one at its member's address. A copy of the folder that runs
/// elsewhere is never called, but could otherwise lead in the same term as the original.
async fn take_place(node: &Shared) -> Result<bool, String> {
    let own = node.members().into_iter().find(|(id, _)| *id == node.dialer.node);
    let (Some((_, address)), Some(member)) = (own, node.member.get()) else { return Ok(false) };
    if address != node.options.listen && !node.dialer.standing(&address).await.is_ok_and(|there| there.run == node.run)
    {
        return Err(format!(
            "this folder belongs to the node {address}, which does not lead to this process, so it will not lead; \
             if the folder is a copy, start with an empty one and run `tupled cluster add`"
        ));
    }
    // Held, so that it cannot undo what retiring does.
    let role = node.role.borrow();
    member.raft.runtime_config().elect(role.phase == Phase::Serving);
    Ok(true)
}

fn refused(standings: &Standings) -> Option<String> {
    standings.iter().find_map(|(address, answer)| {
        let error = answer.as_ref().err().filter(|error| error.kind() == io::ErrorKind::PermissionDenied)?;
        Some(format!("this node cannot work with {address}: {error}"))
    })
}

fn report(node: &Shared, trouble: Option<String>, is_fault: bool) {
    let before = std::mem::replace(&mut *node.trouble.lock(), trouble.clone());
    match trouble.filter(|now| before.as_ref() != Some(now)) {
        Some(trouble) if is_fault => tracing::error!("{trouble}"),
        Some(trouble) => tracing::info!("{trouble}"),
        None => {}
    }
}

fn decide(own: &Standing, standings: &Standings) -> Step {
    let nodes = answered(standings);
    let mut own_addresses = nodes.clone().filter(|(_, other)| other.node == own.node).map(|(address, _)| address);
    let own_address = own_addresses.next();
    if let Some((first, second)) = own_address.zip(own_addresses.next()) {
        return Step::Refuse(format!("{first} and {second} are both this node; name each node once in --cluster"));
    }
    let formed = nodes.clone().filter(|(_, other)| other.cluster.is_some());
    if let Some((address, other)) = formed.clone().max_by_key(|(_, other)| (other.leads, other.members.len())) {
        let inviting = formed.clone().find(|(_, other)| other.members.iter().any(|(id, _)| *id == own.node));
        return match inviting.and_then(|(_, other)| other.cluster) {
            Some(cluster) if !own.is_seed => Step::Join(cluster),
            _ => stay_outside(own, own_address, address, other),
        };
    }
    if let Some((address, other)) = nodes.clone().find(|(_, other)| other.list != own.list) {
        return Step::Refuse(format!(
            "{address} has the member list {}, and this node has {}; give every node the same --cluster",
            other.list.join(","),
            own.list.join(",")
        ));
    }
    if let Some(reason) = refused(standings) {
        return Step::Refuse(reason);
    }
    let silent: Vec<_> =
        standings.iter().filter(|(_, answer)| answer.is_err()).map(|(address, _)| &**address).collect();
    if !silent.is_empty() {
        return Step::Wait(format!("waiting for {}, as a new cluster needs every node", silent.join(", ")));
    }
    if own_address.is_none() {
        return Step::Refuse("no address in --cluster leads to this node; add its own".into());
    }
    let members: BTreeMap<_, _> = nodes.clone().map(|(address, other)| (other.node, address.clone())).collect();
    if members.len() < standings.len() {
        return Step::Refuse("two addresses in --cluster lead to one node, or to copies of one folder".into());
    }
    let seeds: Vec<_> = nodes.filter(|(_, other)| other.is_seed).map(|(address, _)| address).collect();
    let founder = match seeds[..] {
        [] => &standings[0].0,
        [seed] => seed,
        [first, second, ..] => {
            return Step::Refuse(format!(
                "{first} and {second} both hold a server's data; only one may, so give the other an empty folder"
            ));
        }
    };
    if own_address == Some(founder) { Step::Found(members) } else { Step::Wait(format!("waiting for {founder}")) }
}

/// For a node with no cluster that has found one, of which it is not a member.
fn stay_outside(own: &Standing, own_address: Option<&String>, address: &str, other: &Standing) -> Step {
    let name = own_address.map_or("ADDRESS", String::as_str);
    let unlisted = other.members.iter().find(|(_, member)| !own.list.contains(member));
    if own.is_seed {
        Step::Refuse(format!(
            "this folder holds a single server's data, and {address} is in a cluster already; join with an empty folder"
        ))
    } else if other.members.iter().any(|(_, member)| member == name) {
        Step::Refuse(format!(
            "the cluster knows {name} by a folder that has been wiped or replaced, so this node may not vote; \
             put it back in with `tupled cluster add {name}`"
        ))
    } else if let Some((_, member)) = unlisted {
        Step::Refuse(format!(
            "this node's member list lacks {member}, which is in the cluster at {address}; correct --cluster, \
             or join with `tupled cluster add {name}`"
        ))
    } else {
        Step::Wait(format!("this node is not a member yet; run `tupled cluster add {name}`"))
    }
}

/// Why a member has no leader, if there is more to it than nodes that are down.
fn diagnose(own: &Standing, standings: &Standings) -> Option<String> {
    let found = answered(standings).find_map(|(address, other)| match other.cluster? {
        cluster if Some(cluster) != own.cluster => Some(format!(
            "this node and {address} hold the data of different clusters; give the stray one an empty folder, \
             and put it back in with `tupled cluster add`"
        )),
        _ if other.leads && other.members.iter().all(|(id, _)| *id != own.node) => {
            Some("this node has been removed from its cluster; stop it, or run `tupled cluster add`".into())
        }
        _ => None,
    });
    found.or_else(|| refused(standings))
}
