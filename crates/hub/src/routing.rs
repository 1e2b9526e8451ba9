//! Parses a call, and decides by the request's own fields whether a layer or the engine serves it.

use std::sync::Arc;

use tokio::sync::{oneshot, watch};
use tupled_engine::CallerId;
use tupled_model::access::Access;
use tupled_model::call::{Call, check_space_name};
use tupled_model::error::{Error, Exceeded, invalid};
use tupled_model::operation::Op;
use tupled_model::parse::Parser;
use tupled_model::pattern::expression;
use tupled_model::request::Request;
use tupled_model::response::Reply;

use crate::hub::{Hub, Next, Replying, Unmatched, stopping};
use crate::pending::Outcome;

pub(crate) enum Route {
    Engine(Box<Request>),
    /// Nothing happens until it is polled.
    Elsewhere(Replying),
}

impl Hub {
    /// Resolves once the reply is durable. Dropping the future hangs up its wait.
    pub async fn call(&self, call: Call<'_>, access: &Arc<Access>) -> Reply {
        let route = self.route(&mut Parser::new(*self.limits()), &call, access)?;
        // A wait may be long, and the call may be large.
        let space = call.space.clone();
        drop(call);
        match route {
            Route::Engine(request) => self.run(&space, *request, &Unmatched::default()).await,
            Route::Elsewhere(reply) => reply.await,
        }
    }

    /// For a layer: [submits](Hub::submit) a request, and waits until its reply is durable.
    pub async fn run(&self, space: &str, request: Request, unmatched: &Unmatched) -> Reply {
        match self.submit(space, request) {
            (Outcome::Ready(reply), position) => self.settle(position).await.and(reply),
            (Outcome::Pending(pending), _) => {
                unmatched.report(pending.caller());
                pending.await
            }
        }
    }

    #[inline]
    pub(crate) fn route(&self, parser: &mut Parser, call: &Call<'_>, access: &Arc<Access>) -> Result<Route, Error> {
        if call.op == Op::Spaces {
            let (hub, access) = (self.clone(), parser.parse(call, access)?.access);
            return Ok(Route::Elsewhere(Box::pin(async move {
                let (response, position) = hub.list_spaces(&access)?;
                hub.settle(position).await.map(|()| Some(response))
            })));
        }
        check_space_name(&call.space)?;
        access.require_space(&call.space)?;
        let next = || Next {
            hub: self.clone(),
            call: Arc::new(call.clone().into_owned()),
            unmatched: Unmatched::default(),
            depth: 0,
        };
        Ok(match parser.parse_quickly(call, access)? {
            Some(request) if !self.layers().iter().any(|layer| layer.wants(&call.space, &request)) => {
                require_no_layer(&request)?;
                Route::Engine(request)
            }
            Some(request) => Route::Elsewhere(Box::pin(next().run(*request))),
            None => {
                let (next, access) = (next(), access.clone());
                Route::Elsewhere(Box::pin(async move {
                    let request = next.hub.parse_aside(next.call.clone(), access).await?;
                    next.run(request).await
                }))
            }
        })
    }

    /// Parses a call that has expressions to compile, on a thread that serves nobody else.
    pub async fn parse_aside(&self, call: Arc<Call<'static>>, access: Arc<Access>) -> Result<Request, Error> {
        let ((sender, receiver), limits, most) =
            (oneshot::channel(), *self.limits(), self.shared.memory.for_expressions());
        let hub = self.clone();
        self.shared.helpers.run(move || {
            if expression::bytes_in_use() > most {
                hub.reclaim();
            }
            let too_many =
                "the regular expressions in use take too much memory; try again, or raise the server's --max-memory";
            if expression::bytes_in_use() > most {
                _ = sender.send(Err(Error::limit(Exceeded::Storage, too_many)));
            } else if !sender.is_closed() {
                _ = sender.send(Parser::new(limits).parse(&call, &access));
            }
        });
        receiver.await.map_err(|_| stopping())?
    }
}

#[inline]
fn require_no_layer(request: &Request) -> Result<(), Error> {
    request.scope.require_here()?;
    request.rdf_feature().map_or(Ok(()), |name| Err(invalid!("{name} is not available here")))
}

impl Next {
    pub fn space(&self) -> &str {
        &self.call.space
    }

    pub async fn run(self, request: Request) -> Reply {
        let mut layers = self.hub.layers().iter().enumerate().skip(self.depth);
        match layers.find(|(_, layer)| layer.wants(self.space(), &request)) {
            Some((position, layer)) => layer.clone().serve(request, Next { depth: position + 1, ..self }).await,
            None => {
                require_no_layer(&request)?;
                self.hub.run(self.space(), request, &self.unmatched).await
            }
        }
    }

    /// As [`Next::run`]. Also gives the request's waiter, which never comes if it is answered at once.
    pub fn run_watched(self, request: Request) -> (impl Future<Output = Reply>, impl Future<Output = CallerId>) {
        let (sender, mut receiver) = watch::channel(None);
        let waiter = async move {
            match receiver.wait_for(Option::is_some).await.ok().and_then(|caller| *caller) {
                Some(caller) => caller,
                None => std::future::pending().await,
            }
        };
        (Next { unmatched: Unmatched(Some(sender)), ..self }.run(request), waiter)
    }
}
