"""What a server does with signals, settings, idle connections and stock Redis clients."""

import json
import re
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import redis
from sites import ENVIRONMENT, PATIENCE, PROGRAM, eventually


@contextmanager
def serve(*flags, **variables):
    """A server with no tokens: its process, its port and its first line."""
    command = [PROGRAM, "serve", "--listen", "127.0.0.1:0", *flags]
    with subprocess.Popen(command, env=ENVIRONMENT | variables, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            found = re.search(r"tupled://127.0.0.1:(\d+)", line)
            yield process, found and int(found[1]), line
        finally:
            process.kill()


def stock(node, **settings):
    trust = {"ssl": True, "ssl_ca_certs": str(node.site.certificate)}
    client = redis.Redis("127.0.0.1", node.port, password=node.site.admin, **trust, **settings)
    return node.site.cleanup.enter_context(client)


def count(client, kind):
    return json.loads(client.execute_command("COUNT", "main", kind, "{}"))["count"]


def test_sighup_reloads_the_certificate_and_keeps_a_good_one_in_place_of_a_bad_one(new_site):
    site, renewed = new_site("site").start(), new_site("renewed")
    node = site.nodes[0]
    connected = stock(node)
    connected.ping()

    (site.folder / "key").write_text("half a key")
    node.process.send_signal(signal.SIGHUP)
    eventually(lambda: node.is_ready() and "stays in use" in node.log.read_text())
    assert node.is_ready()

    for name in ("cert", "key"):
        shutil.copy(renewed.folder / name, site.folder / name)
    site.trust = renewed.trust
    assert not node.is_ready()
    node.process.send_signal(signal.SIGHUP)
    eventually(node.is_ready)
    assert connected.ping()


def test_a_flag_for_where_data_goes_wins_over_a_variable(tmp_path):
    folder = str(tmp_path / "data")
    for flags, variables, told in [
        (["--memory"], {"TUPLED_DATA": folder}, "in memory only"),
        (["--demo"], {"TUPLED_DATA": folder}, "in memory only"),
        (["--memory", "--data", folder], {}, "leave out one"),
        ([], {"TUPLED_MEMORY": "true", "TUPLED_DATA": folder}, "leave out one"),
        (["--data", folder], {"TUPLED_MEMORY": "true"}, f"data in {folder}"),
    ]:
        assert not Path(folder).exists()
        with serve(*flags, **variables) as (_, _, line):
            assert told in line


def test_the_systemd_unit_outlives_a_killed_worker_and_reloads():
    unit = (Path(__file__).parents[2] / "deploy/tupled.service").read_text()
    service = unit.split("[Service]")[1].split("[Install]")[0].splitlines()
    assert {"OOMPolicy=continue", "ExecReload=/bin/kill -HUP $MAINPID"} <= set(service)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize(
    ("request_", "ending", "most"),
    [
        (b"*2\r\n$4\r\nECHO\r\n$50000\r\n%s\r\n" % (b"x" * 50_000) * 2 + b"PING\r\n", b"+PONG\r\n", 20_000),
        (b"POST /v1/spaces HTTP/1.1\r\nContent-Length: 200000\r\n\r\n" + b" " * 200_000, b"\r\n", 50_000),
    ],
    ids=["RESP", "HTTP"],
)
def test_an_idle_connection_keeps_no_large_buffer(request_, ending, most):
    with serve("--memory", "--request-timeout", "10m") as (process, port, _), ExitStack() as idle:

        def resident_after(more):
            for _ in range(more):
                peer = idle.enter_context(socket.create_connection(("127.0.0.1", port), PATIENCE))
                peer.sendall(request_)
                with peer.makefile("rb") as replies:
                    assert ending in replies
            return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) << 10

        before = resident_after(20)
        assert (resident_after(400) - before) / 400 < most


def test_a_take_that_redis_py_gave_up_on_and_resent_removes_one_entry():
    with serve("--memory") as (process, port, _), redis.Redis("127.0.0.1", port, socket_timeout=0.2) as client:
        for n in range(2):
            client.execute_command("WRITE", "main", "job", json.dumps({"n": n}))
        connection = client.connection_pool.get_connection()
        process.send_signal(signal.SIGSTOP)
        eventually(lambda: "T" in subprocess.check_output(["ps", "-o", "stat=", "-p", str(process.pid)], text=True))
        connection.send_command("TAKE", "main", "job", "{}")
        with pytest.raises(redis.TimeoutError):
            connection.read_response()
        process.send_signal(signal.SIGCONT)
        with redis.Redis("127.0.0.1", port, socket_timeout=PATIENCE) as patient:
            eventually(lambda: patient.info("clients")["connected_clients"] == 1)
            assert json.loads(patient.execute_command("TAKE", "main", "job", "{}"))["data"] == {"n": 0}
            assert count(patient, "job") == 1


@pytest.mark.parametrize("size", [1, 3], ids=["alone", "through a follower"])
def test_nobody_sees_half_of_a_default_pipeline(new_site, size):
    site = new_site("site", size).start()
    leader = site.leader() if size > 1 else site.nodes[0]
    node = next((node for node in site.nodes if node is not leader), leader)
    client, watcher = stock(node, socket_timeout=PATIENCE), stock(leader, socket_timeout=PATIENCE)

    def write_and_take(turn):
        pipeline = client.pipeline()
        for n in range(100):
            pipeline.execute_command("WRITE", "main", "job", json.dumps([n]), "request_id", f"w{turn}-{n}")
        for n in range(100):
            pipeline.execute_command("TAKE", "main", "job", "{}", "wait", "1h", "request_id", f"t{turn}-{n}")
        pipeline.execute_command("TAKE", "main", "job", "{}", "wait", "1h")
        replies = pipeline.execute(raise_on_error=False)
        # A busy machine may hold an election at any time.
        if any(re.match("TRYAGAIN|INDOUBT", str(reply)) for reply in replies):
            return False
        assert [json.loads(reply)["data"] for reply in replies[100:200]] == [[n] for n in range(100)]
        return replies[200] is None

    with ThreadPoolExecutor() as pool:
        running = pool.submit(lambda: [eventually(lambda turn=turn: write_and_take(turn)) for turn in range(10)])
        while not running.done():
            status, counted = leader.post("count", type="job")
            assert status != 200 or counted == {"count": 0}
        running.result()
    assert count(watcher, "job") == 0


def test_no_route_of_links_or_graphs_serves_a_token_for_another_space(new_site):
    site = new_site("site")
    elsewhere = site.token("elsewhere", "--allow", "admin", "--space", "other")
    node = site.start().nodes[0]
    paths = json.loads(node.send("GET", "/openapi.json")[1])["paths"]
    routes = [(method, path) for path in paths for method in paths[path] if re.search("/links|/sparql|/graphs", path)]
    assert len(routes) == 14
    site.admin = elsewhere
    bodies = {"leave": '{"to":"a"}', "resolve": '{"name":"a","entries":"discard"}'}
    for method, path in routes:
        body = bodies.get(path.rpartition("/")[2])
        assert node.send(method.upper(), path.format(space="main", path="plan"), body)[0] == 403, path
