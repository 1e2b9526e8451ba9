"""Importing this lets Celery use `tupled://…` and `tupleds://…` as its broker and as its result backend."""

try:
    from celery.app.backends import BACKEND_ALIASES
    from celery.signals import worker_init
    from kombu.transport import TRANSPORT_ALIASES
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError("tupled.celery needs Celery; run: pip install 'tupled[celery]'") from missing

from ._backend import Backend
from ._transport import Transport

__all__ = ["Backend", "Transport"]

for _scheme in ("tupled", "tupleds"):
    TRANSPORT_ALIASES[_scheme] = "tupled.celery:Transport"
    BACKEND_ALIASES[_scheme] = "tupled.celery:Backend"


def _let_workers_meet(**_: object) -> None:
    """Workers share their clocks and revoked tasks only on the transports that these two steps list."""
    from celery.worker.consumer import Gossip, Mingle

    for step in (Gossip, Mingle):
        step.compatible_transports.add(Transport.driver_type)


worker_init.connect(_let_workers_meet)
