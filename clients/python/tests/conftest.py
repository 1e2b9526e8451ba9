import os

import pytest

import farm
import tupled
from flavours import OnLoop
from proxy import Proxy
from tupled.testing import Server
from workers import Workers


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith("TUPLED_") and name != "TUPLED_BIN":
            monkeypatch.delenv(name)


@pytest.fixture(params=["blocking", "asyncio"])
def connect(request):
    """Each API's `connect`, behind blocking calls, so that one test covers both."""
    spaces = []
    with OnLoop() as loop:

        def connect(*arguments, **options):
            opener = tupled.connect if request.param == "blocking" else loop.wrap(tupled.aio.connect)
            spaces.append(opener(*arguments, **options))
            return spaces[-1]

        yield connect
        for space in spaces:
            space.close()


@pytest.fixture
def space(connect, tupled_url):
    return connect(tupled_url)


@pytest.fixture
def proxy(tupled_server, tupled_space):
    """A way to the test's space that can be made to misbehave."""
    with Proxy(tupled_server.port, tupled_space.name) as proxy:
        yield proxy


@pytest.fixture
def workers(tupled_url):
    """Starts workers in the test's space, to which the tasks of `farm` submit."""
    farm.app.url = tupled_url
    with Workers(tupled_url) as workers:
        yield workers
    farm.app.close()


@pytest.fixture
def durable_server():
    with Server(durable=True) as server:
        yield server
