"""Slips that would remove too much, wait for ever, or give a token away."""

import os
import subprocess
from contextlib import suppress

import pytest

import tupled
from tupled.testing import Server


def test_an_unset_selector_is_refused_and_nothing_is_removed(space):
    space.write("job", {}, key="someone else's")
    fetches = [(op, {"wait": 0}) for op in (space.read, space.take, space.claim, space.hold)]
    for op, options in [*fetches, (space.purge, {}), (space.retry, {})]:
        for selector in "pattern", "id", "key", "from_", "where", "graph", "state":
            with pytest.raises(tupled.Invalid, match=f"^{selector} is None"):
                op("job", **options, **{selector: None})
    with pytest.raises(tupled.Invalid, match="key is None"):
        space.atomic([{"op": "take", "type": "job", "key": None}])
    assert space.count("job", None, key=None, state="ready") == 1


def test_an_option_in_the_patterns_place_is_refused_with_the_mend(space):
    for op, pattern, options in [
        (space.take, {"wait": "2s"}, {}),
        (space.claim, {"w": 640, "lease": "1m"}, {"wait": 0}),
        (space.read, {"limit": 10}, {"wait": 0}),
        (space.count, {"state": "dead"}, {}),
        (space.list, {"limit": 10}, {}),
        (space.purge, {"dry_run": True}, {}),
        (space.follow, {"current": True}, {}),
    ]:
        space.write("job", pattern)
        with pytest.raises(tupled.Invalid, match=f"pass {list(pattern)[-1]}=.* as a keyword"):
            op("job", pattern, **options)


def test_a_field_may_have_the_name_of_an_option(space):
    space.write("job", {"wait": "2s", "state": "Ohio", "key": "a"})
    assert space.count("job", {"wait": "2s", "state": "Ohio", "key": "a"}) == 1
    assert space.read("job", {"wait": "2s"}, wait=0)
    assert space.take("job", {"wait": {"$eq": "2s"}})


def test_drop_needs_its_space_named(connect):
    with Server() as server:
        for url in server.url, f"{server.url}/":
            connect(url).write("job", {})
            with pytest.raises(tupled.Invalid, match="needs its space named"):
                connect(url).drop()
        assert connect(server.url).count() == 2
        connect(server.url, space="main").drop()
        assert connect(server.url).count() == 0


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    tokens = str(tmp_path_factory.mktemp("guarded") / "tokens")
    add = [os.environ["TUPLED_BIN"], "token", "add", "worker", "--file", tokens, "--allow", "admin"]
    token = subprocess.run(add, check=True, capture_output=True, text=True).stdout.strip()
    with Server("--auth", tokens) as server:
        yield server.url, token


def test_white_space_around_a_token_is_dropped(connect, guarded, monkeypatch):
    url, token = guarded
    monkeypatch.setenv("TUPLED_TOKEN", f"{token}\n")
    assert connect(url).count("none") == connect(url, token=f" {token}\r\n").count("none") == 0


def test_the_token_never_reaches_an_error(connect, guarded):
    url, token = guarded
    space = connect(url, token=token)
    id = space.write("job", {}).id
    space.fail(space.claim("job"), f"sent {token}", delay=0)
    assert space.show(id).error == "sent [token]"
    with suppress(RuntimeError), space.claim("job"):
        # Some copy lies across each place where the text is cut.
        raise RuntimeError(f"{token} " * 1000)
    assert set(space.show(id).error.split("\n")[0].removeprefix("RuntimeError:")) <= set("[token] ")
    assert token[:12] not in space.show(id).error
    space.delete(id)


def test_a_token_does_not_go_in_clear_while_a_ca_file_is_named(connect, guarded, tupled_url, monkeypatch):
    url, token = guarded
    monkeypatch.setenv("TUPLED_CA", "ca.pem")
    with pytest.raises(tupled.Invalid, match="token in clear"):
        connect(url, token=token)
    assert connect(tupled_url).count() == 0


def test_a_certificate_that_names_no_host_is_refused_with_a_command_that_makes_a_good_one(
    connect, tmp_path, monkeypatch
):
    def serve(command):
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
        return Server("--tls-cert", str(tmp_path / "cert.pem"), "--tls-key", str(tmp_path / "key.pem"))

    monkeypatch.setenv("TUPLED_CA", str(tmp_path / "cert.pem"))
    plain = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem"
    with serve(plain) as server, pytest.raises(tupled.Invalid, match="openssl") as refusal:
        connect(server.url)
    with serve(refusal.value.message[refusal.value.message.index("openssl") :]) as server:
        assert connect(server.url).count() == 0
