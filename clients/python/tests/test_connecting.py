import inspect
import os
import socket
import ssl
import subprocess

import pytest
import trustme

import tupled
from tupled.testing import Server
from waiting import PATIENCE, in_thread, until


@pytest.fixture
def dead_port():
    """Bound, so that nothing else can listen there, and refusing every connection."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.mark.parametrize(
    "url",
    [
        "",
        "127.0.0.1:8875",
        "redis://127.0.0.1",
        "tupled://",
        "tupled://127.0.0.1:port",
        "tupled://127.0.0.1:99999",
        "tupled://127.0.0.1,/main",
        "tupled://a..b",
        "tupled://127.0.0.1/two/parts",
        "tupled://127.0.0.1/no spaces",
        "tupled://:hunter2@127.0.0.1",
        "tupled://127.0.0.1/main?token=hunter2",
        8875,
    ],
)
def test_a_wrong_url_is_invalid(connect, url):
    with pytest.raises(tupled.Invalid) as refusal:
        connect(url)
    assert "hunter2" not in refusal.value.message


def test_a_wrong_setting_is_invalid(connect, tupled_url, monkeypatch):
    with pytest.raises(tupled.Invalid, match="no option 'tokn'"):
        connect(tupled_url, tokn="x")
    with pytest.raises(tupled.Invalid, match="tupleds://"):
        connect(tupled_url, tls=ssl.create_default_context())
    monkeypatch.setenv("TUPLED_AS", "viewer")
    with pytest.raises(tupled.Invalid, match="TUPLED_AS"):
        connect(tupled_url)


def test_the_environment_names_the_space_and_the_caller(connect, tupled_url, monkeypatch):
    monkeypatch.setenv("TUPLED_URL", tupled_url)
    monkeypatch.setenv("TUPLED_AS", '{"app":"viewer"}')
    connect().write("hello", {})
    assert connect(tupled_url).take("hello").from_ == {"app": "viewer"}


def test_a_server_that_is_down_is_named(connect, dead_port):
    with pytest.raises(tupled.TryAgain, match=f"cannot reach 127.0.0.1:{dead_port}"):
        connect(f"tupled://127.0.0.1:{dead_port}", timeout="100ms")


def test_a_server_that_has_gone_gives_try_again_and_no_doubt(connect, proxy):
    space = connect(proxy.url, timeout="100ms")
    proxy.refusing = True
    proxy.cut_all()
    with pytest.raises(tupled.TryAgain):
        space.write("job", {})


def test_a_listener_that_never_answers_is_no_hang(connect):
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(tupled.TryAgain, match="no reply"):
        connect(f"tupled://127.0.0.1:{mute.getsockname()[1]}", timeout=0)


def test_another_kind_of_server_is_named_as_such(connect):
    with socket.create_server(("127.0.0.1", 0)) as web:

        def answer():
            with web.accept()[0] as caller:
                caller.recv(100)
                caller.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

        in_thread(answer)
        with pytest.raises(tupled.Invalid, match="not a tupled server"):
            connect(f"tupled://127.0.0.1:{web.getsockname()[1]}")


def test_the_next_host_takes_over(connect, dead_port, proxy, tupled_server, tupled_space):
    hosts = ",".join(f"127.0.0.1:{port}" for port in (dead_port, proxy.port, tupled_server.port))
    space = connect(f"tupled://{hosts}/{tupled_space.name}")
    taking = in_thread(space.take, "job")
    until(lambda: proxy.sent("take"))
    proxy.refusing = True
    proxy.cut_all()
    space.write("job", {"n": 1})
    assert taking.result(PATIENCE).data == {"n": 1}


def test_closing_ends_waits_and_later_calls(space, tupled_space):
    taking = in_thread(space.take, "job")
    until(tupled_space.waiters)
    space.close()
    assert isinstance(taking.exception(PATIENCE), tupled.Closed)
    assert tupled_space.waiters() == []
    with pytest.raises(tupled.Closed):
        space.count()


def test_a_token_is_sent_and_a_refused_one_is_typed(connect, tmp_path, monkeypatch):
    tokens = str(tmp_path / "tokens")
    add = [os.environ["TUPLED_BIN"], "token", "add", "writer", "--file", tokens, "--allow", "write"]
    token = subprocess.run(add, check=True, capture_output=True, text=True).stdout.strip()
    with Server("--auth", tokens) as server:
        for refused in {}, {"token": "wrong"}:
            with pytest.raises(tupled.NoAuth):
                connect(server.url, **refused)
        connect(server.url, token=token).write("job", {})
        monkeypatch.setenv("TUPLED_TOKEN", token)
        with pytest.raises(tupled.NoAuth):
            connect(server.url, token="")
        with pytest.raises(tupled.NoPerm):
            connect(server.url).take("job")


def test_tls_checks_the_certificate(connect, tmp_path, monkeypatch):
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "key.pem")
    with Server("--tls-cert", str(tmp_path / "cert.pem"), "--tls-key", str(tmp_path / "key.pem")) as server:
        url = f"tupleds://127.0.0.1:{server.port}"
        with pytest.raises(tupled.Invalid, match="TUPLED_CA"):
            connect(url)
        connect(url, tls=ssl.create_default_context(cafile=tmp_path / "ca.pem")).write("job", {"text": "x" * 500_000})
        monkeypatch.setenv("TUPLED_CA", str(tmp_path / "ca.pem"))
        space = connect(url)
        assert len(space.take("job").data["text"]) == 500_000

        taking = in_thread(space.take, "job")
        until(space.waiters)
        space.close()
        assert isinstance(taking.exception(PATIENCE), tupled.Closed)


@pytest.mark.parametrize("name", ["Space", "Claim", "Transaction", "Follower", "Presence"])
def test_both_apis_have_the_same_methods(name):
    def methods(kind):
        found = inspect.getmembers(kind, inspect.isfunction)
        return {name for name, _ in found if not name.startswith("_")}

    assert methods(getattr(tupled, name)) == methods(getattr(tupled.aio, name))


def test_a_throwaway_server_ignores_a_real_ones_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("TUPLED_DATA", str(tmp_path))
    with Server() as server, tupled.connect(server.url) as space:
        assert space.count() == 0
