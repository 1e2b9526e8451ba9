//! Why a packet or a client is turned down.

use std::borrow::Cow;

use mqtt5_protocol::MqttError;
pub(crate) use mqtt5_protocol::ReasonCode as Reason;
use tupled_model::error::{Code, Error};

#[derive(Debug)]
pub(crate) struct Refusal {
    pub reason: Reason,
    pub why: Cow<'static, str>,
}

impl Refusal {
    pub fn new(reason: Reason, why: impl Into<Cow<'static, str>>) -> Refusal {
        Refusal { reason, why: why.into() }
    }

    pub fn malformed(why: &'static str) -> Refusal {
        Refusal::new(Reason::MalformedPacket, why)
    }

    pub fn padded() -> Refusal {
        Refusal::malformed("a length or a number takes more bytes than it needs")
    }

    pub fn protocol(why: &'static str) -> Refusal {
        Refusal::new(Reason::ProtocolError, why)
    }

    pub fn stopping() -> Refusal {
        Refusal::new(Reason::ServerShuttingDown, "this server has stopped serving; connect again")
    }
}

impl From<MqttError> for Refusal {
    fn from(error: MqttError) -> Refusal {
        let is_repeat = matches!(error, MqttError::DuplicatePropertyId(_));
        Refusal::new(if is_repeat { Reason::ProtocolError } else { Reason::MalformedPacket }, error.to_string())
    }
}

impl From<bytes::TryGetError> for Refusal {
    fn from(_: bytes::TryGetError) -> Refusal {
        Refusal::malformed("the packet is cut short")
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Refusal {
        let reason = match error.code {
            Code::NoPerm | Code::NoAuth => Reason::NotAuthorized,
            Code::Limit => Reason::QuotaExceeded,
            Code::Invalid => Reason::PayloadFormatInvalid,
            _ => Reason::UnspecifiedError,
        };
        Refusal::new(reason, error.message)
    }
}
