//! How links reach their other side.

use std::sync::Arc;

use tupled_hub::Hub;
use tupled_link::{Links, Options, Target};

use crate::address::Address;
use crate::background::spare_runtime;

pub(crate) fn attach(hub: &Hub) -> Arc<Links> {
    // The caller's runtime may end before the space does.
    let links = Links::start(hub, Options { runtime: spare_runtime().handle().clone(), dialer, server_url: None });
    hub.attach(vec![links.clone()]);
    links
}

/// How the server, too, opens a link's URL.
#[doc(hidden)]
pub fn dialer(url: &str, ca_file: Option<&str>) -> Result<Target, tupled_model::error::Error> {
    let address = Arc::new(ca_file.into_iter().fold(url.parse::<Address>()?, Address::with_ca_file));
    address.check_ca_file()?;
    Ok(Target {
        hosts: address.hosts().to_vec(),
        space: address.space().into(),
        open: Box::new(move |host| {
            let (address, host) = (address.clone(), host.to_owned());
            Box::pin(async move { Ok(Box::new(address.open(&host).await?) as tupled_link::Stream) })
        }),
    })
}
