//! Lets a layer put a question of its own to the same layer in linked spaces, without knowing how they are linked.

use std::sync::Arc;

use tupled_model::access::Access;
use tupled_model::error::Error;
use tupled_model::request::Scope;

use crate::hub::Hub;
use crate::inquiry::{Answering, Inquiry, Outsider, Survey};

impl Hub {
    /// Asks the linked spaces in a scope, within what the caller's token and each link on the way permit.
    pub async fn survey(
        &self,
        space: &str,
        scope: &Scope,
        access: &Arc<Access>,
        inquiry: Inquiry,
    ) -> Result<Survey, Error> {
        match self.layers().iter().find_map(|layer| layer.clone().survey(space, scope, access, &inquiry)) {
            Some(surveying) => surveying.await,
            None => scope.require_here().map(|()| Survey { here: true, ..Survey::default() }),
        }
    }

    /// Among the spaces that a survey of them all would ask.
    pub fn outsiders(&self, space: &str, access: &Access) -> Vec<Outsider> {
        self.layers().iter().flat_map(|layer| layer.outsiders(space, access)).collect()
    }

    /// `None` if no layer knows the topic.
    pub fn answer(&self, space: &str, access: &Arc<Access>, inquiry: &Inquiry) -> Option<Answering> {
        self.layers().iter().find_map(|layer| layer.clone().answer(self, space, access, inquiry))
    }
}
