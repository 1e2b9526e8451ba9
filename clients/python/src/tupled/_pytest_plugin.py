"""Fixtures that pytest finds wherever this package is installed."""

import secrets
from collections.abc import Iterator

import pytest

from ._blocking import Space, connect
from .testing import Server


@pytest.fixture(scope="session")
def tupled_server() -> Iterator[Server]:
    """A throwaway in-memory server, shared by the whole test run."""
    with Server() as server:
        yield server


@pytest.fixture
def tupled_url(tupled_server: Server) -> str:
    """The URL of an empty space that no other test uses."""
    return f"{tupled_server.url}/test-{secrets.token_hex(8)}"


@pytest.fixture
def tupled_space(tupled_url: str) -> Iterator[Space]:
    """A blocking client of the space at `tupled_url`."""
    with connect(tupled_url) as space:
        yield space
