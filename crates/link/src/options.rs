//! What a program gives links to run with.

use tokio::runtime::Handle;
use tupled_model::error::invalid;
use tupled_net::Address;

use crate::error::Result;
use crate::settings::Settings;

#[derive(Clone)]
pub struct Options {
    /// Runs the links' tasks. It needs I/O and timers.
    pub runtime: Handle,
    /// False under a fuzzer, whose URLs could name any host.
    pub may_dial: bool,
    /// Where others can dial this server, without a space. An embedded space has none.
    pub server_url: Option<String>,
    /// Whether the hub has the RDF layer.
    pub has_rdf: bool,
}

impl Options {
    /// Where a link leads.
    pub(crate) fn address(&self, settings: &Settings) -> Result<Address> {
        if !self.may_dial {
            return Err(invalid!("this space does not dial"));
        }
        let address = settings.ca_file.iter().fold(settings.url.parse::<Address>()?, Address::with_ca_file);
        address.check_ca_file().map(|()| address)
    }
}
