"""Mosquitto, bridged by the very configuration in docs/mosquitto.md."""

import re
from pathlib import Path

import pytest
from sites import eventually

PAGE = Path(__file__).parents[2] / "docs/mosquitto.md"


def block(first_word):
    (lines,) = re.findall(rf"```text\n({first_word} .*?)```", PAGE.read_text(), re.DOTALL)
    return lines


def settings_for(server):
    return block("connection").replace("127.0.0.1:8875", server.address)


@pytest.fixture
def bridged(new):
    """Mosquitto and tupled, once a retained message has crossed each way."""
    ours = new.any().start()
    ours.client().publish("hello/ours", "x", retain=True)
    theirs = new.mosquitto(settings=settings_for(ours)).start()
    theirs.client().publish("hello/theirs", "x", retain=True)
    theirs.subscriber("hello/ours").message()
    ours.subscriber("hello/theirs").message()
    return theirs, ours


def test_messages_cross_both_ways_once_and_stay_retained(bridged):
    listeners = [broker.subscriber("t") for broker in bridged]
    for n in range(4):
        listeners[n % 2].publish("t", n, retain=True)
        assert [int(listener.message().payload) for listener in listeners] == [n, n]
        assert [broker.subscriber("t").payloads() for broker in bridged] == [[str(n)]] * 2
    assert [listener.messages() for listener in listeners] == [[], []]


def test_messages_wait_on_either_side_while_the_other_is_down(bridged):
    for up, down in (bridged, bridged[::-1]):
        topic = f"to/{down.port}"
        down.subscriber(topic, id="logger", persistent=True).leave()
        down.process.terminate()
        down.process.wait()
        up.client().publish_many((topic, n) for n in range(30))
        logger = down.start().client("logger", persistent=True)
        assert [int(logger.message().payload) for _ in range(30)] == list(range(30))


def test_a_message_from_mosquitto_is_an_entry_and_an_entry_reaches_its_devices(new, bridged):
    if new.on_mosquitto:
        pytest.skip("only tupled has entries")
    theirs, ours = bridged
    lamp = theirs.subscriber("lamp")
    lamp.publish("lab/3/temp", 21.5)
    assert eventually(lambda: ours.entries(pattern={"topic": "lab/3/temp"}))[0]["data"]["value"] == 21.5
    ours.run("write", "mqtt.message", "topic=lamp", "value=on")
    assert lamp.message().payload == b"on"


def test_a_bridge_logs_in_over_tls(new):
    ours = new.tupled(tls=True, auth=True)
    token = ours.token("bridge", "--allow", "read,write", "--type", "mqtt.message")
    login = block("remote_username").replace("tupled_…", token).replace("ca.pem", str(ours.authority))
    ours.start().call("write", type="mqtt.message", key="lamp", data={"topic": "lamp", "value": "on"})
    lamp = new.mosquitto(settings=settings_for(ours) + login).start().subscriber("lamp")
    assert lamp.message().payload == b"on"
    lamp.publish("door", "open")
    eventually(lambda: "door" in ours.topics())
