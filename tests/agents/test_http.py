"""What is particular to `/mcp`: origins, tokens, sessions, and callers that hang up."""

import json
import subprocess

import pytest
from hosts import PROGRAM, Host, eventually

from tupled.testing import Server


@pytest.fixture
def host(tupled_server, tupled_space):
    return lambda query="", **headers: Host(tupled_server.port, f"space={tupled_space.name}&{query}", **headers)


def test_only_pages_of_allowed_origins_may_use_it():
    with Server("--allow-origin", "https://app.example") as server:
        assert Host(server.port, origin="https://other.example").hello().status == 403
        assert Host(server.port, host="other.example", origin="http://other.example").hello().status == 403
        page = Host(server.port, origin="https://app.example")
        assert "mcp-session-id" in page.hello().headers["access-control-expose-headers"]
        page.headers["access-control-request-method"] = "POST"
        allowed = page.send(verb="OPTIONS").headers["access-control-allow-headers"].split(", ")
        assert {"mcp-session-id", "mcp-protocol-version", "mcp-method", "mcp-name"} <= set(allowed)


def test_a_token_bounds_the_tools_and_owns_its_sessions(tmp_path):
    def token(*words):
        command = [PROGRAM, "token", *words, "--file", tmp_path / "tokens"]
        return "Bearer " + subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    admin = token("add", "admin", "--allow", "admin")
    coder = token("add", "coder", "--allow", "read,write,take", "--space", "main", "--type", "task")
    with Server("--auth", str(tmp_path / "tokens")) as server:
        assert Host(server.port).hello().status == 401
        assert Host(server.port, "space=other", authorization=coder).hello().status == 403
        agent, owner = Host(server.port, authorization=coder).open_session(), Host(server.port, authorization=admin)
        agent.use("write", type="task", data={})
        assert "NOPERM" in agent.send(agent.call("write", type="secret", data={})).text
        claim = agent.use("claim", type="task")["claim"]
        assert [held["claim"] for held in agent.use("whoami")["claims"]] == [claim]
        assert Host(server.port, **agent.headers | {"authorization": admin}).send(agent.call("whoami")).status == 404

        waiting = agent.begin(agent.call("take", type="task", wait="30s"))
        owner.path = "/v1/spaces/main/waiters"
        eventually(lambda: json.loads(owner.send("{}").text)["waiters"])
        token("remove", "coder")
        assert agent.finish(waiting).status == 401


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("nmae=ada", "takes only space, name"),
        ("stateless=true", "add name=NAME"),
        ("name=", "name is empty"),
        ("name=a&name=b", "twice"),
        ("name=a%0Ab", "is not a name"),
    ],
)
def test_a_mistake_in_the_url_is_named(host, query, words):
    response = host(query).hello()
    assert (response.status, words in response.text) == (400, True)


@pytest.mark.parametrize("body", ["", "{", "[]", '{"jsonrpc":"2.0","id":1}'])
def test_a_body_that_is_no_message_is_refused(host, body):
    assert 400 <= host().send(body).status < 500


def test_numbers_and_key_order_pass_through_exactly(host):
    agent, data = host("name=ada"), '{"z":123456789012345678901234567890,"a":1.10}'
    agent.send(json.dumps({"jsonrpc": "2.0", **agent.call("write", type="n", data="DATA")}).replace('"DATA"', data))
    assert data in json.loads(agent.send(agent.call("take", type="n")).text)["result"]["content"][0]["text"]


def test_an_agent_goes_when_its_stream_breaks_and_its_session_when_it_is_ended(host, tupled_space):
    agent = host("name=ada&group=a&group=b").open_session()
    stream = agent.begin(verb="GET")
    response = stream.getresponse()
    assert response.headers["content-type"] == "text/event-stream"
    assert tupled_space.read("agent", key="ada").data["group"] == ["a", "b"]
    response.close()
    stream.close()
    eventually(lambda: tupled_space.count("agent") == 0)

    assert agent.use("count", type="agent") == {"count": 1}
    stream = agent.begin(verb="GET")
    response = stream.getresponse()
    assert agent.send(verb="DELETE").status == 204
    response.read()
    stream.close()
    assert (tupled_space.count("agent"), agent.send(agent.call("whoami")).status) == (0, 404)
    assert host().send(verb="GET").status == 405


def test_an_old_connection_that_ends_leaves_the_new_one_present(host, tupled_space):
    old = host("name=ada").open_session()
    host("name=ada").open_session()
    old.send(verb="DELETE")
    assert tupled_space.count("agent") == 1


def test_a_session_and_its_claims_outlast_a_restart_of_the_server():
    with Server(durable=True) as server:
        agent = Host(server.port).open_session()
        agent.use("write", type="task", data={})
        agent.use("claim", type="task")
        before = agent.use("whoami")
        server.restart()
        after = agent.use("whoami")
        assert (after["name"], after["claims"][0]["claim"]) == (before["name"], before["claims"][0]["claim"])


def test_callers_that_nothing_tells_apart_are_given_no_inbox_to_share(host):
    guest = host()
    guest.use("write", type="message", data={})
    assert "add name=NAME to its URL" in guest.send(guest.call("inbox")).text


def test_a_caller_that_hangs_up_as_its_entry_comes_loses_nothing(host, tupled_space):
    agent = host("name=ada")
    for n in range(20):
        waiting = agent.begin(agent.call("take", type="job", pattern={"n": n}, wait="30s"))
        eventually(tupled_space.waiters)
        waiting.close()
        tupled_space.write("job", {"n": n})
        eventually(lambda: not tupled_space.waiters())
    eventually(lambda: tupled_space.count("job") == 20)


def test_a_cancellation_puts_the_entry_back_whether_it_comes_before_during_or_after_the_call(host, tupled_space):
    agent, other = host().open_session(), host().open_session()
    waiting = agent.begin(agent.call("take", 100, type="job", wait="30s"))
    eventually(tupled_space.waiters)
    agent.cancel(100)
    assert agent.finish(waiting).text == ""

    tupled_space.write("job", {})
    agent.cancel(101)
    assert "no_match" in agent.use("take", 101, type="job")

    assert "id" in agent.use("take", 102, type="job")
    other.cancel(102)
    assert tupled_space.count("job") == 0
    agent.cancel(102)
    assert tupled_space.count("job") == 1


def test_a_host_that_uses_one_id_for_every_call_gets_a_new_entry_each_time(host, tupled_space):
    agent = host().open_session()
    for n in range(3):
        tupled_space.write("job", {"n": n})
    assert [agent.use("take", 7, type="job")["data"]["n"] for _ in range(3)] == [0, 1, 2]


def test_the_reader_of_an_inbox_cannot_be_bound_to_another_template(host):
    agent = host("name=ada").open_session()
    assert "INVALID" in agent.send(agent.call("read", type="task", reader="inbox")).text
    agent.use("write", type="message", data={"text": "hello"}, to="ada")
    assert agent.use("inbox")["data"] == {"text": "hello"}


def test_a_token_that_uses_an_agents_name_neither_blocks_nor_empties_its_inbox(tmp_path):
    def add(name, rights):
        command = [PROGRAM, "token", "add", name, "--allow", rights, "--file", tmp_path / "tokens"]
        return "Bearer " + subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    tokens = [add("watcher", "read"), add("coder", "read,write,take"), add("root", "admin")]
    with Server("--auth", str(tmp_path / "tokens")) as server:
        agents = [Host(server.port, "name=ada", authorization=token) for token in tokens]
        agents[1].use("write", type="message", data={"text": "hello"}, to="ada")
        assert [agent.use("inbox")["data"] for agent in agents] == [{"text": "hello"}] * 3


def test_an_agent_finds_what_it_took_although_its_host_dropped_the_reply(host, tupled_space):
    for n in range(5):
        tupled_space.write("note", {"n": n})
        host("name=ada" if n < 4 else "name=bo").use("take", type="note")
    assert tupled_space.count("note") == 0
    assert [record["data"]["n"] for record in host("name=ada").use("whoami")["taken"]] == [1, 2, 3]


def test_a_call_with_two_sets_of_arguments_is_refused(host, tupled_space):
    params = '{"name":"write","arguments":{"type":"a","data":{}},"arguments":{"type":"b","data":{}}}'
    host("name=ada").send(f'{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}')
    assert tupled_space.count("a,b") == 0


def test_only_the_inbox_of_an_agent_with_a_name_is_kept_for_ever(host, tupled_space):
    for query in "name=ada", "app=bot":
        host(query).open_session().use("inbox")
    named, nameless = tupled_space.list("sys.reader")
    assert (named.key, named.expires_at, bool(nameless.expires_at)) == ("~/inbox@ada", None, True)
