"""Where a client connects, and as whom: from its arguments, or else the environment."""

import json
import os
import re
import ssl
from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypedDict

from . import _tls
from ._durations import Duration, to_seconds
from ._options import Identity
from .errors import Invalid

_DEFAULT_URL = "tupled://127.0.0.1:8875"
_DEFAULT_PORT = 8875


class ConnectOptions(TypedDict, total=False):
    space: str
    token: str
    identity: Identity
    tls: ssl.SSLContext
    timeout: Duration


class Host(NamedTuple):
    name: str
    port: int

    def __str__(self) -> str:
        return f"[{self.name}]:{self.port}" if ":" in self.name else f"{self.name}:{self.port}"


@dataclass(frozen=True)
class Settings:
    hosts: list[Host]
    space: str
    space_is_named: bool
    """False if it is `main` only because nothing names another."""
    token: str | None = field(repr=False)
    identity: Identity | None
    tls: ssl.SSLContext | None
    timeout: float

    @classmethod
    def read(cls, url: str | None, options: ConnectOptions) -> Self:
        if unknown := options.keys() - ConnectOptions.__optional_keys__:
            known = ", ".join(ConnectOptions.__annotations__)
            raise Invalid(f"connect has no option {min(unknown)!r}; its options are {known}")
        secure, hosts, url_space = _parse_url((os.environ.get("TUPLED_URL") or _DEFAULT_URL) if url is None else url)
        space = options.get("space", url_space or "main")
        if not isinstance(space, str) or not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", space):
            raise Invalid(f"{space!r:.80} is not a space name; use 1 to 64 of A-Z, a-z, 0-9, _ and -")
        tls = options.get("tls")
        if tls is not None and not (secure and isinstance(tls, ssl.SSLContext)):
            raise Invalid("tls must be an ssl.SSLContext, and the URL must then start with tupleds://")
        token = options.get("token")
        if token is None:
            token = os.environ.get("TUPLED_TOKEN")
        if not isinstance(token, str | None):
            raise Invalid("token must be a string")
        token = (token or "").strip() or None
        if token and not secure and _tls.ca_file():
            raise Invalid(
                "TUPLED_CA is set, but tupled:// would send the token in clear; "
                "start the URL with tupleds://, or unset TUPLED_CA"
            )
        return cls(
            hosts=hosts,
            space=space,
            space_is_named="space" in options or url_space is not None,
            token=token,
            identity=options.get("identity") or _identity_from_environment(),
            tls=tls or (_tls.default_context() if secure else None),
            timeout=to_seconds(options.get("timeout", "10s"), "timeout"),
        )


def _parse_url(url: object) -> tuple[bool, list[Host], str | None]:
    if isinstance(url, str) and re.search("[@?]", url):
        raise Invalid("a URL takes no login or query; pass token=, or set TUPLED_TOKEN")
    parts = re.fullmatch(r"tupled(s?)://([^/]+)(?:/([^/]*)/?)?", url) if isinstance(url, str) else None
    if parts is None:
        raise Invalid(f"{url!r:.120} is not a tupled URL; write one like {_DEFAULT_URL}/main, or tupleds:// for TLS")
    return bool(parts[1]), [_parse_host(host) for host in parts[2].split(",")], parts[3] or None


def _parse_host(text: str) -> Host:
    parts = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|((?:[\w-]{1,63}\.)*[\w-]{1,63}\.?))(?::([0-9]{1,5}))?", text, re.A)
    if parts is None or not 0 < (port := int(parts[3] or _DEFAULT_PORT)) < 65536:
        raise Invalid(f"{text!r:.120} in the URL is not a host and port; write one like 127.0.0.1:8875 or [::1]:8875")
    return Host(parts[1] or parts[2], port)


def _identity_from_environment() -> Identity | None:
    text = os.environ.get("TUPLED_AS")
    if not text:
        return None
    try:
        identity = json.loads(text)
    except ValueError:
        identity = None
    if not isinstance(identity, dict):
        raise Invalid(f'TUPLED_AS is {text!r:.80}; set it to a JSON object such as {{"app":"viewer"}}')
    return identity
