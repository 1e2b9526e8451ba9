//! Adds and removes subscriptions.

use arcstr::ArcStr;
use mqtt5_protocol::packet::subscribe::RetainHandling;
use tupled_model::topic::overlap;

use crate::config::{MOST_FILTER_LEVELS, MOST_REPLAYS, MOST_SHARED_SUBSCRIPTIONS, MOST_SUBSCRIPTIONS};
use crate::context::{Context, Record};
use crate::replay::Replay;
use crate::state::{State, Subscriber};
use crate::subscription::{Options, Subscription, filter_of, is_shared, weight_of};
use crate::wire::{Reason, Request};

/// A client may have this many even while memory is short, so that it can help to drain the space.
const ALWAYS_ALLOWED: usize = 16;

impl State {
    /// Gives the QoS that is granted, or why none is.
    pub fn subscribe(&mut self, cx: &mut Context<'_>, key: usize, request: &Request) -> Reason {
        let (session, name) = (&mut self.sessions[key], ArcStr::from(&request.filter));
        let Some(filter) = filter_of(&name) else { return Reason::TopicFilterInvalid };
        let (access, old) = (&session.rights.access, session.subscriptions.get(&name));
        // A member that could not read some of a group's messages might be all that they have to wait for.
        let is_allowed = session.rights.reads(filter)
            || (session.rights.reads_any()
                && !is_shared(&name)
                && access.topics.iter().any(|own| overlap(own, filter)));
        let most = if cx.space.shortage().is_some() { ALWAYS_ALLOWED } else { MOST_SUBSCRIPTIONS };
        let is_full = session.subscriptions.len() >= most
            || session.replays.len() >= MOST_REPLAYS
            || (is_shared(&name) && session.groups.len() >= MOST_SHARED_SUBSCRIPTIONS);
        if !is_allowed {
            return Reason::NotAuthorized;
        } else if filter.split('/').count() > MOST_FILTER_LEVELS || (old.is_none() && is_full) {
            return Reason::QuotaExceeded;
        }
        let wants_retained = match request.options.retain_handling {
            RetainHandling::SendAtSubscribe => true,
            RetainHandling::SendAtSubscribeIfNew => old.is_none(),
            RetainHandling::DoNotSend => false,
        };
        let may_match =
            self.retained.contains_key(filter) || (filter.contains(['+', '#']) && !self.retained.is_empty());
        let options = Options::new(request.options, request.identifier);
        let mut subscription = Subscription { options, record: old.map_or(0, |old| old.record) };
        if session.is_durable {
            subscription.save(cx, session.record, &name);
        }
        if wants_retained && may_match && !is_shared(&name) {
            session.replays.remove(&name).into_iter().for_each(|unfinished| unfinished.erase(cx));
            let replay =
                Replay { horizon: cx.space.issue_number(), subscription: subscription.record, ..Replay::default() };
            replay.save(cx);
            session.replays.insert(name.clone(), replay);
        }
        self.add_subscription(cx, key, name, subscription);
        [Reason::Success, Reason::GrantedQoS1, Reason::GrantedQoS2][usize::from(options.qos)]
    }

    pub fn add_subscription(&mut self, cx: &mut Context<'_>, key: usize, name: ArcStr, subscription: Subscription) {
        let Some(filter) = filter_of(&name) else { return };
        if is_shared(&name) {
            self.join(key, &name, filter, subscription.options);
        } else {
            self.tree.insert(filter, Subscriber::Session(key), subscription.options);
        }
        cx.work += weight_of(&name);
        if self.sessions[key].subscriptions.insert(name.clone(), subscription).is_none() {
            cx.common.other_bytes += weight_of(&name);
        }
    }

    pub fn unsubscribe(&mut self, cx: &mut Context<'_>, key: usize, name: &str) -> Reason {
        let Some(filter) = filter_of(name) else { return Reason::TopicFilterInvalid };
        let session = &mut self.sessions[key];
        let Some(subscription) = session.subscriptions.remove(name) else { return Reason::NoSubscriptionExisted };
        session.replays.remove(name).into_iter().for_each(|replay| replay.erase(cx));
        cx.erase(Record::Subscription, subscription.record);
        cx.common.other_bytes -= weight_of(name);
        if is_shared(name) {
            self.leave(cx, key, name, filter);
        } else {
            self.tree.remove(filter, Subscriber::Session(key));
        }
        Reason::Success
    }
}
