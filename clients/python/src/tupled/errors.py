"""One exception class for each error code."""

import re


class TupledError(Exception):
    """The base of every error that this package raises."""

    code: str = "ERR"

    @property
    def message(self) -> str:
        return str(self)


class Invalid(TupledError, ValueError):
    """Bad input. The message names the place and the mend."""

    code = "INVALID"


class Closed(Invalid):
    """The space was closed before the call, or while it waited."""


class NotFound(TupledError):
    """No entry has that id."""

    code = "NOTFOUND"


class Conflict(TupledError):
    """A key is in use, a version has moved on, or a transaction lost a race."""

    code = "CONFLICT"


class Lost(TupledError):
    """The claim or transaction has ended."""

    code = "LOST"


class TooOld(TupledError):
    """The cursor is older than the history that the server keeps."""

    code = "TOOOLD"


class Limit(TupledError):
    """One of the server's limits was met. The message names it."""

    code = "LIMIT"
    exceeded: str | None = None
    """`"size"` if the request is too large, or `"count"` or `"storage"` if the same one may succeed later."""

    def __init__(self, message: str = "") -> None:
        if sort := re.match(r"\[(\w+)\] ", message):
            self.exceeded, message = sort[1], message[sort.end() :]
        super().__init__(message)


class TryAgain(TupledError):
    """The server could not be reached, or could not serve. Nothing was applied."""

    code = "TRYAGAIN"


class InDoubt(TupledError):
    """The request may have been applied, and the server stayed away too long to say."""

    code = "INDOUBT"
    request_id: str | None = None
    """The id under which the request was sent."""


class NoAuth(TupledError):
    """The token is missing or refused."""

    code = "NOAUTH"


class NoPerm(TupledError):
    """The token does not allow this."""

    code = "NOPERM"
