import itertools
from contextlib import ExitStack

import pytest
from brokers import Cluster, Mosquitto, Tupled
from packets import Will


def pytest_addoption(parser):
    parser.addoption("--mosquitto", action="store_true", help="check the tests: run those for any broker on Mosquitto")


class Brokers:
    """Makes brokers, each in a folder of its own. The caller starts them."""

    def __init__(self, folder, cleanup, on_mosquitto):
        self.folders = (folder / f"broker{n}" for n in itertools.count())
        self.cleanup, self.on_mosquitto = cleanup, on_mosquitto

    def any(self, *flags, **options):
        """For what MQTT itself promises."""
        return self.mosquitto(**options) if self.on_mosquitto else self.tupled(*flags, **options)

    def mosquitto(self, **options):
        return Mosquitto(next(self.folders), self.cleanup, **options)

    def tupled(self, *flags, kind=Tupled, **options):
        if self.on_mosquitto:
            pytest.skip("only tupled promises this")
        return kind(next(self.folders), self.cleanup, *flags, **options)

    def cluster(self, *flags):
        return self.tupled(*flags, kind=Cluster)


def brokers(request, tmp_path_factory):
    """pytest shows the brokers' logs if a test fails."""
    folder = tmp_path_factory.mktemp("mqtt")
    with ExitStack() as cleanup:
        yield Brokers(folder, cleanup, request.config.getoption("mosquitto"))
    for log in sorted(folder.rglob("*.log")):
        text = log.read_text(errors="replace")
        print(f"== {log}\n{text[-5000:]}")
        assert "panicked" not in text


new = pytest.fixture(brokers, name="new")
new_for_module = pytest.fixture(brokers, name="new_for_module", scope="module")
new_for_run = pytest.fixture(brokers, name="new_for_run", scope="session")


@pytest.fixture
def broker(new):
    return new.any().start()


@pytest.fixture
def server(new):
    return new.tupled().start()


@pytest.fixture(params=[4, 5], ids=["3.1.1", "5"])
def version(request):
    return request.param


@pytest.fixture(scope="session")
def aftermath(new_for_run):
    """A server and a cluster that crashed under two clients with wills, of which one came back."""
    found = {}
    for name, site in [("server", new_for_run.tupled()), ("cluster", new_for_run.cluster())]:
        site.start().subscriber("status/+", id="watcher", persistent=True).leave()
        for id in ("back", "gone"):
            site.client(id, will=Will(f"status/{id}"), persistent=True)
        site.crash()
        site.client("back", will=Will("status/back"), persistent=True)
        watcher = site.client("watcher", persistent=True)
        found[name] = site, watcher, watcher.messages()
    return found


@pytest.fixture(scope="session", autouse=True)
def start_the_long_wait(request):
    """Those wills are due after 30 s, which the other tests fill."""
    if not request.config.getoption("mosquitto") and any("aftermath" in i.fixturenames for i in request.session.items):
        request.getfixturevalue("aftermath")
