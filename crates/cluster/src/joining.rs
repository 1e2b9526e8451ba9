//! Starts a node's part in its cluster.

use std::sync::Arc;

use futures_util::future::join_all;
use openraft::StorageHelper;
use openraft::async_runtime::WatchReceiver;

use crate::identity::Identity;
use crate::leader;
use crate::options::StartError;
use crate::peer::{Network, Peer};
use crate::shared::{Member, Phase, Shared};
use crate::standings::{answered, ask_all};
use crate::storage::{Log, Machine, Raft, aside};
use crate::types::StoredMembership;
use crate::upkeep::keep_up;

impl Shared {
    /// Starts Raft on a folder that belongs to a cluster.
    pub async fn take_part(self: &Arc<Shared>, mut identity: Identity) -> Result<(), StartError> {
        let failed = |error: &dyn std::fmt::Display| StartError::Refused(format!("the node cannot start: {error}"));
        let (store, config) = (self.store.clone(), self.options.hub.clone());
        let open = move || Log::open(store).and_then(|log| Ok((log.clone(), Machine::open(log, config)?)));
        let (mut log, mut machine) = aside(open).await?;
        let known =
            StorageHelper::new(&mut log, &mut machine).get_membership().await.map_err(|error| failed(&error))?;
        check_list(self, &identity, known.effective()).await?;
        if identity.list != self.options.members {
            identity.list.clone_from(&self.options.members);
            identity.write(&self.store);
        }

        _ = identity.cluster.map(|cluster| self.dialer.cluster.set(cluster));
        let config = Arc::new(self.options.raft().validate().map_err(|error| failed(&error))?);
        let raft = Raft::new(identity.node, config, Network(self.dialer.clone()), log, machine.clone()).await;
        let raft = raft.map_err(|error| failed(&error))?;
        let member = self.member.get_or_init(|| Member { raft: raft.clone(), machine });
        *self.leading.lock() = Some(tokio::spawn(leader::lead(self.clone(), member.clone())));
        tokio::spawn(keep_up(self.clone(), member.clone()));
        tokio::spawn(self.clone().keep_streams_ready());
        let node = self.clone();
        tokio::spawn(async move {
            leader::follow(&node, &raft).await;
            if node.role.borrow().phase == Phase::Serving {
                const EX_SOFTWARE: i32 = 70;
                tracing::error!(
                    "stopping, as replication has failed: {:?}",
                    raft.metrics().borrow_watched().running_state
                );
                std::process::exit(EX_SOFTWARE);
            }
        });
        Ok(())
    }

    /// Opening a stream takes four round trips. Between distant nodes that is longer than an election may take,
    /// or a new leader go unanswered.
    async fn keep_streams_ready(self: Arc<Shared>) {
        while self.role.borrow().phase != Phase::Stopping {
            let others = self.members().into_iter().filter(|(id, _)| *id != self.dialer.node);
            join_all(others.map(|(id, address)| self.dialer.prepare(Peer { id, address }))).await;
            tokio::time::sleep(self.options.election_timeout / 2).await;
        }
    }
}

/// A member's `--cluster` must be the one that it had last time, or name the members as they are now.
async fn check_list(node: &Shared, identity: &Identity, known: &StoredMembership) -> Result<(), StartError> {
    let (list, listen) = (&node.options.members, &node.options.listen);
    let members: Vec<_> = known.nodes().map(|(id, address)| (*id, address.clone())).collect();
    if let Some(own) = known.get_node(&identity.node).filter(|own| *own != listen && list.contains(listen)) {
        return Err(StartError::Refused(format!(
            "this folder belongs to the node {own}, not to {listen}; give each node its own folder"
        )));
    }
    let is_listed = |members: &[(u64, String)]| {
        members.len() == list.len() && members.iter().all(|(_, address)| list.contains(address))
    };
    if identity.list == *list || is_listed(&members) {
        return Ok(());
    }
    // The membership may have changed while this node was down.
    let standings = ask_all(node, &list.iter().filter(|address| *address != listen).cloned().collect::<Vec<_>>()).await;
    if answered(&standings).any(|(_, other)| other.cluster == identity.cluster && is_listed(&other.members)) {
        return Ok(());
    }
    Err(StartError::Refused(format!(
        "this folder belongs to a cluster with the member list {}, not {}; start it with that list, and change the \
         members with `tupled cluster add` and `tupled cluster remove`",
        identity.list.join(","),
        list.join(",")
    )))
}
