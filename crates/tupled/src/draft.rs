//! A request being put together. The first bad value is kept, and reported when the request is awaited.

use std::panic::Location;
use std::pin::Pin;
use std::time::Duration;

use serde::Serialize;
use tupled_model::call::Call;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::time::Span;

use crate::call_state::Resend;
use crate::encode::to_json;
use crate::error::{Code, Error, Result};
use crate::lease::Lease;
use crate::payload::{FromResponse, Payload};
use crate::space::Space;

pub(crate) type Running<T> = Pin<Box<dyn Future<Output = Result<T>> + Send>>;

/// Boxed, because a call is moved through each builder method and each layer of futures.
#[derive(Clone, Debug)]
pub(crate) struct Values(pub Result<Box<Call<'static>>>);

impl Values {
    pub fn new(op: Op) -> Values {
        Values(Ok(Box::new(Call::new(op, ""))))
    }

    pub fn text(self, param: Param, value: impl Into<String>) -> Values {
        self.checked(param, Ok(value.into()))
    }

    pub fn json(self, param: Param, value: impl Serialize) -> Values {
        self.checked(param, to_json(param.name(), value))
    }

    pub fn body(mut self, body: Vec<u8>) -> Values {
        if let Ok(call) = &mut self.0 {
            call.set_body(body);
        }
        self
    }

    pub fn checked(mut self, param: Param, value: Result<String>) -> Values {
        match (&mut self.0, value) {
            (Ok(call), Ok(value)) => call.set(param, value),
            (Ok(_), Err(error)) => self.0 = Err(error),
            (Err(_), _) => {}
        }
        self
    }

    pub fn get(&self, param: Param) -> Option<&str> {
        self.0.as_ref().ok()?.get(param)
    }

    /// `None` for forever.
    pub fn duration(&self, param: Param, default: &str) -> Result<Option<Duration>> {
        let span: Span = self
            .get(param)
            .unwrap_or(default)
            .parse()
            .map_err(|error: tupled_model::error::Error| error.within(param.name()))?;
        Ok(span.to_duration())
    }
}

pub(crate) struct Draft {
    pub space: Space,
    pub values: Values,
    /// The claim or transaction that the request ends. It stays renewed until then, and is dropped if that fails.
    pub ends: Option<Lease>,
    pub resend: Resend,
    /// Where in the user's program a claim was asked for.
    pub place: Option<&'static Location<'static>>,
}

impl Draft {
    pub fn new(space: &Space, values: Values) -> Draft {
        Draft { space: space.clone(), values, ends: None, resend: Resend::Usual, place: None }
    }

    pub async fn send<T>(self, accept: impl FnOnce(Option<Payload>) -> Result<T>) -> Result<T> {
        let Some(lease) = self.ends else { return self.space.exchange(self.values.0?, self.resend, accept).await };
        let (has_delay, cause) =
            (self.values.get(Param::Delay).is_some(), self.values.get(Param::Error).map(String::from));
        let result = self.space.exchange(self.values.0?, self.resend, accept).await;
        match &result {
            Ok(_) => lease.forget(),
            // Its caller wanted a pause, and released, the entry would come straight back.
            Err(error) if has_delay && error.code() == Code::Invalid => {
                lease.fail_later(cause.unwrap_or_else(|| error.to_string()));
            }
            Err(_) => {}
        }
        result
    }

    /// For an operation that always has a result.
    pub async fn result<T: FromResponse>(self) -> Result<T> {
        self.send(|reply| reply.ok_or_else(no_result)).await?.decode()
    }

    /// The one result, or none for no match.
    pub async fn found<T: FromResponse>(self) -> Result<Vec<T>> {
        self.send(|reply| reply.iter().map(Payload::decode).collect()).await
    }

    pub async fn done(self) -> Result<()> {
        self.send(|_| Ok(())).await
    }
}

pub(crate) fn no_result() -> Error {
    Error::new(Code::NotFound, "the request ended with no match; it may have been cancelled")
}
