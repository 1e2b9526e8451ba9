//! Asks the listed addresses who is there.

use std::io;

use futures_util::future::join_all;

use crate::peer::Standing;
use crate::shared::Shared;

/// Who answered at each address.
pub(crate) type Standings = Vec<(String, io::Result<Standing>)>;

pub(crate) async fn ask_all(node: &Shared, addresses: &[String]) -> Standings {
    join_all(addresses.iter().map(async |address| (address.clone(), node.dialer.standing(address).await))).await
}

pub(crate) fn answered(standings: &Standings) -> impl Iterator<Item = (&String, &Standing)> + Clone {
    standings.iter().filter_map(|(address, answer)| Some((address, answer.as_ref().ok()?)))
}
