"""Unmodified Redis clients can write and claim."""

import json
import subprocess

import pytest
import redis

from waiting import PATIENCE, in_thread, until


@pytest.fixture
def tool(tupled_server):
    def run(program, *arguments):
        command = [program, "-h", tupled_server.host, "-p", str(tupled_server.port), *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True, timeout=PATIENCE).stdout

    return run


@pytest.mark.parametrize("protocol", ["-2", "-3"])
def test_redis_cli_writes_and_claims(tool, tupled_space, protocol):
    name = tupled_space.name
    written = json.loads(tool("redis-cli", protocol, "WRITE", name, "job.resize", '{"w":640}', "priority", "5"))
    job = json.loads(tool("redis-cli", protocol, "claim", name, "job", '{"w":{"$lte":1024}}', "wait", "10s"))
    assert (job["id"], job["data"]) == (written["id"], {"w": 640})
    assert json.loads(tool("redis-cli", protocol, "ACK", name, job["claim"])) == {"ok": True}
    assert tool("redis-cli", protocol, "CLAIM", name, "job", "{}").strip() == ""


def test_redis_benchmark_writes_and_claims(tool, tupled_space):
    load = ["redis-benchmark", "-q", "-n", "1000", "-c", "4", "-P", "10"]
    tool(*load, "WRITE", tupled_space.name, "job", '{"w":640}')
    written = tupled_space.count("job", state="ready")
    assert written >= 1000
    tool(*load, "CLAIM", tupled_space.name, "job", "{}", "lease", "1h")
    assert 1000 <= tupled_space.count("job", state="claimed") <= written


@pytest.mark.parametrize("settings", [{}, {"protocol": 2}, {"protocol": 3, "client_name": "worker"}], ids=str)
def test_redis_py_writes_and_claims(tupled_server, tupled_space, settings):
    name = tupled_space.name
    with redis.Redis(host=tupled_server.host, port=tupled_server.port, **settings) as client:
        assert client.execute_command("CLAIM", name, "job", "{}") is None
        claiming = in_thread(client.execute_command, "CLAIM", name, "job", "{}", "wait", "1m")
        until(tupled_space.waiters)
        written = json.loads(client.execute_command("WRITE", name, "job", '{"w":640}'))
        job = json.loads(claiming.result(PATIENCE))
        assert job["id"] == written["id"]

        pipeline = client.pipeline(transaction=False)
        pipeline.execute_command("ACK", name, job["claim"]).execute_command("COUNT", name, "job", "{}")
        assert [json.loads(reply) for reply in pipeline.execute()] == [{"ok": True}, {"count": 0}]
        with pytest.raises(redis.ResponseError, match="INVALID"):
            client.execute_command("WRITE", name, "job", "{")


@pytest.mark.parametrize("protocol", [2, 3])
def test_the_default_pipeline_of_redis_py_gives_what_it_takes(tupled_server, tupled_space, protocol):
    name = tupled_space.name
    with redis.Redis(host=tupled_server.host, port=tupled_server.port, protocol=protocol) as client:
        pipeline = client.pipeline().execute_command("WRITE", name, "job", '{"w":640}')
        pipeline.execute_command("TAKE", name, "job", "{}").execute_command("TAKE", name, "job", "{}")
        written, taken, missing = pipeline.execute()
        assert (json.loads(taken)["id"], missing) == (json.loads(written)["id"], None)

        pipeline.execute_command("WRITE", name, "job", "{}").execute_command("WIRTE", name, "job", "{}")
        with pytest.raises(redis.ResponseError, match="did you mean WRITE"):
            pipeline.execute()
    assert tupled_space.count("job") == 0
