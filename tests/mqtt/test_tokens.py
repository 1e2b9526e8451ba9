"""The password is a token, and `--topic` confines it on every interface."""

import json

import packets
import pytest
import redis
from packets import Reason, Will
from sites import eventually, run

MESSAGE = "mqtt.message"
TOKENS = {
    "both": "--allow read,write --type mqtt.message",
    "reader": "--allow read",
    "writer": "--allow write",
    "jobs": "--allow read,write --type job",
    "elsewhere": "--allow read,write --space other",
    "lab": "--allow read,write,take --topic lab/# --topic hall/+/temp",
}
REFUSED = {4: (4, 5), 5: (Reason.BAD_PASSWORD, Reason.NOT_AUTHORIZED)}


@pytest.fixture
def guarded(new):
    """Starts a server with the tokens that are named, and gives it and them."""

    def start(*names):
        server = new.tupled(auth=True)
        tokens = [server.token(name, *TOKENS[name].split()) for name in names]
        return server.start(), *tokens

    return start


def edit_token(server, name, **changes):
    lines = [json.loads(line) for line in server.tokens.read_text().splitlines() if line.startswith("{")]
    edited = server.tokens.with_suffix(".new")
    edited.write_text("\n".join(json.dumps(line | changes if line["name"] == name else line) for line in lines))
    edited.replace(server.tokens)


def test_a_missing_or_wrong_token_is_refused(guarded, version):
    server, token = guarded("both")
    for password in (None, "", token[:-1], b"\xff"):
        client = server.dial(version)
        assert client.connect("lamp", password=password) in REFUSED[version]
        assert client.last_words() == []
    assert server.connected() == []
    assert server.client("lamp", version, password=token).messages() == []
    assert token[:-1] not in server.log.read_text()


def test_a_server_without_tokens_refuses_a_password_that_it_cannot_honour(server, version):
    assert server.dial(version).connect(password="tupled_secret") in REFUSED[version]
    assert server.dial(version).connect(password="") == Reason.SUCCESS


@pytest.mark.parametrize("name", ["reader", "jobs", "elsewhere"])
def test_publishing_and_wills_need_write_on_messages(guarded, name):
    server, token = guarded(name)
    watcher = server.subscriber("#", password=server.admin)
    assert server.dial().connect(password=token, will=Will("t")) == Reason.NOT_AUTHORIZED
    new, old = server.dial(5), server.dial(4)
    if name == "reader" or new.connect(password=token) != Reason.NOT_AUTHORIZED:
        client = server.client(password=token)
        assert [client.offer("t", "x", qos=qos) for qos in (1, 2)] == [Reason.NOT_AUTHORIZED] * 2
    old.send(packets.connect(4, password=token) + packets.publish(4, "t", "x", retain=True))
    old.last_words()
    assert watcher.messages() == []


def test_subscribing_needs_read(guarded, version):
    server, token = guarded("writer")
    client = server.client(version=version, password=token)
    assert client.subscribe("t", "$share/g/t") == [Reason.NOT_AUTHORIZED if version == 5 else 0x80] * 2
    client.publish("t", "x")
    client.ping()
    assert not client.has_input()


def test_read_is_checked_again_at_delivery(guarded):
    server, token = guarded("both")
    live = server.subscriber("t", password=token)
    server.subscriber("t", id="away", persistent=True, password=token).leave()
    admin = server.subscriber("t", password=server.admin)
    admin.publish("t", "queued while it could read")
    live.message()
    edit_token(server, "both", allow=["write"])
    eventually(lambda: server.attempt("count", type=MESSAGE, token=token)[0] == 403)
    admin.publish("t", "secret")
    assert len(admin.messages()) == 2
    for client in (live, server.client("away", persistent=True, password=token)):
        client.send(packets.publish(5, "other", qos=1) + packets.disconnect(5))
        assert packets.Kind.PUBLISH not in [packet.kind for packet in client.last_words()]


def test_removing_a_token_closes_its_connections_and_voids_their_wills(guarded):
    server, token = guarded("both")
    watcher, client = server.subscriber("#", password=server.admin), server.client("x", password=token, will=Will("t"))
    run("token", "remove", "both", "--file", server.tokens)
    assert [packet.code for packet in client.last_words()] == [Reason.NOT_AUTHORIZED]
    eventually(lambda: "x" not in server.connected())
    assert watcher.messages() == []


def test_a_delayed_will_is_void_once_its_token_is_removed(guarded):
    server, token = guarded("both")
    watcher = server.subscriber("#", password=server.admin)
    server.client("x", password=token, persistent=True, will=Will("t", properties={"will_delay": 3600})).close()
    run("token", "remove", "both", "--file", server.tokens)
    eventually(lambda: server.attempt("count", type=MESSAGE, token=token)[0] == 401)
    # This ends the session, which makes its will due.
    server.client("x", password=server.admin)
    assert watcher.messages() == []


def test_a_client_id_belongs_to_the_token_that_first_used_it(guarded):
    server, owner, other = guarded("both", "reader")

    def is_refused():
        codes = {server.dial().connect("lamp", password=other, clean=clean) for clean in (False, True)}
        return codes <= {Reason.NOT_AUTHORIZED, Reason.BAD_CLIENT_ID}

    lamp = server.subscriber("t", id="lamp", persistent=True, password=owner)
    assert is_refused()
    lamp.leave()
    server.client(password=owner).publish("t", "for the owner")
    assert is_refused()
    server.crash()
    assert is_refused()
    assert server.client("lamp", persistent=True, password=owner).payloads() == ["for the owner"]


def test_topics_confine_a_token_over_mqtt(guarded):
    server, token = guarded("lab")
    admin, client = server.client(password=server.admin), server.client(password=token)
    inside, outside = ["lab", "lab/1/x", "hall/2/temp"], ["labs", "hall/2/door", "hall/2/temp/x", "office"]
    assert {client.offer(topic) for topic in outside} == {Reason.NOT_AUTHORIZED}
    assert server.dial().connect(password=token, will=Will("office")) == Reason.NOT_AUTHORIZED
    assert client.subscribe("office", "$share/g/office", "lab/#", "hall/+/temp") == [Reason.NOT_AUTHORIZED] * 2 + [1, 1]
    for topic in inside:
        client.publish(topic)
    assert [message.topic for message in client.messages(under="lab/marker")] == inside

    # A wider filter may be refused or narrowed.
    admin.publish_many(((topic, "retained") for topic in outside), retain=True)
    client.subscribe("#", "hall/#", "+/+/+", "$share/g/#")
    admin.publish_many((topic, "live") for topic in outside)
    assert client.messages(under="lab/marker") == []


def test_topics_confine_what_a_token_sees_over_http_and_the_cli(guarded):
    server, token = guarded("lab")
    server.client(password=server.admin).publish_many([("office", "secret"), ("lab/1", "open")], retain=True)
    hidden = server.entries(key="office")[0]["id"]
    assert server.topics(token=token) == ["lab/1"]
    assert server.call("count", type=MESSAGE, token=token)["count"] == 1
    assert server.call("read", type=MESSAGE, key="office", token=token) is None
    assert server.attempt("show", id=hidden, token=token)[0] in (403, 404)
    replies = [
        server.call("follow", type="*", after="start", token=token),
        server.call("follow", type=MESSAGE, current=True, token=token),
        server.call("count", type=MESSAGE, by="data.topic", token=token),
        server.call("explain", type=MESSAGE, pattern={"value": "other"}, token=token),
        server.call("read", type="*", pattern={"topic": {}}, reader="r", limit=9, token=token),
        server.run("export", "*", token=token),
    ]
    for reply in map(json.dumps, replies):
        assert "secret" not in reply
        assert "office" not in reply


def test_topics_confine_what_a_token_changes_over_http_and_resp(guarded):
    server, token = guarded("lab")
    watcher = server.subscriber("office", password=server.admin)
    watcher.publish("office", "theirs", retain=True)
    theirs = server.entries()[0]["id"]
    mine = server.call("write", type=MESSAGE, data={"topic": "lab/1", "value": 1}, token=token)["id"]
    stray = {"type": MESSAGE, "data": {"topic": "office", "path": ["lab"], "value": 1}}
    for operation, arguments in [
        ("write", stray),
        ("write", stray | {"type": f"{MESSAGE}.subtype"}),
        ("write", {"type": MESSAGE, "key": "office", "data": {"topic": "lab/1"}}),
        ("atomic", {"steps": [{"op": "write", **stray}]}),
        ("update", {"id": mine, "patch": {"topic": "office"}}),
        ("update", {"id": theirs, "patch": {"topic": "lab/1"}}),
        ("delete", {"id": theirs}),
    ]:
        assert server.attempt(operation, token=token, **arguments)[0] in (403, 404), (operation, arguments)
    with redis.Redis("127.0.0.1", server.port, password=token) as connection:
        with pytest.raises(redis.exceptions.NoPermissionError):
            connection.execute_command("WRITE", "main", MESSAGE, json.dumps(stray["data"]))
        assert json.loads(connection.execute_command("TAKE", "main", MESSAGE, "{}"))["id"] == mine
        assert connection.execute_command("CLAIM", "main", MESSAGE, "{}") is None
    assert server.call("purge", type=MESSAGE, token=token)["count"] == 0
    assert [entry["data"]["value"] for entry in server.entries()] == ["theirs"]
    assert watcher.payloads() == ["theirs"]
