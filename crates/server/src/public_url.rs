//! The address by which clients reach a server that stands behind a reverse proxy.

use std::fmt;
use std::str::FromStr;

use axum::http::Uri;

/// A scheme, a host and perhaps a path prefix. It prints with no final slash, so a route's path can follow it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicUrl {
    origin: String,
    host: String,
    prefix: String,
}

impl PublicUrl {
    /// As a browser sends it.
    pub(crate) fn origin(&self) -> &str {
        &self.origin
    }

    pub(crate) fn host(&self) -> &str {
        &self.host
    }
}

impl FromStr for PublicUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<PublicUrl, Self::Err> {
        const MEND: &str = "write http:// or https://, a host and perhaps a path, such as https://example.org/queue";
        // It becomes part of headers and IRIs, in which these have no place.
        let is_plain = |sign: char| sign.is_ascii_graphic() && !"\"#*<>?@\\^`{|}".contains(sign);
        let text = text.trim();
        let url = text.parse::<Uri>().ok().filter(|_| text.chars().all(is_plain)).ok_or(MEND)?;
        let (scheme, authority) = url.scheme_str().zip(url.authority()).ok_or(MEND)?;
        let host = authority.host().to_ascii_lowercase();
        let origin = match (scheme, authority.port_u16()) {
            (_, None) if authority.as_str() != authority.host() => return Err(MEND),
            _ if host.is_empty() => return Err(MEND),
            ("http", None | Some(80)) | ("https", None | Some(443)) => format!("{scheme}://{host}"),
            ("http" | "https", Some(port)) => format!("{scheme}://{host}:{port}"),
            _ => return Err(MEND),
        };
        Ok(PublicUrl { origin, host, prefix: url.path().trim_end_matches('/').into() })
    }
}

impl fmt::Display for PublicUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.origin, self.prefix)
    }
}
