"""The text that a failed attempt leaves as its entry's `error`."""

import traceback

_LONGEST_MESSAGE = 1000
_LONGEST_TRACEBACK = 3000


def error_text(error: str | BaseException | None, token: str | None) -> str | None:
    """Reporting a failure must work whatever its text holds. Every reader sees it, so the token is left out."""

    def safe(text: str) -> str:
        return (text.replace(token, "[token]") if token else text).encode(errors="backslashreplace").decode()

    if not isinstance(error, BaseException):
        return safe(error) if isinstance(error, str) else error
    # The cause comes first, since a listing shows only the start.
    cause = safe("".join(traceback.format_exception_only(error))).strip()[:_LONGEST_MESSAGE]
    if error.__traceback__ is None:
        return cause
    parts = [safe(part) for part in traceback.format_exception(error)]
    trace = "".join(part if len(part) <= _LONGEST_MESSAGE else f"{part[:_LONGEST_MESSAGE]}…\n" for part in parts)
    if len(trace) > _LONGEST_TRACEBACK:
        trace = f"Traceback (its end):\n…{trace[-_LONGEST_TRACEBACK:]}"
    return f"{cause}\n\n{trace.rstrip()}"
