"""mosquitto_pub and mosquitto_sub, paho-mqtt, and MQTT.js in a browser."""

import functools
import http.server
import json
import os
import queue
import signal
import subprocess
import threading
from pathlib import Path

import paho.mqtt.client as paho
import pytest
from client import Client
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from sites import PATIENCE

UPGRADE = {
    "connection": "Upgrade",
    "upgrade": "websocket",
    "sec-websocket-version": "13",
    "sec-websocket-key": "AAAAAAAAAAAAAAAAAAAAAA==",
    "sec-websocket-protocol": "mqtt",
}


def mosquitto(tool, broker, *words, **options):
    command = [f"mosquitto_{tool}", "-h", "127.0.0.1", "-p", str(broker.port), *map(str, words)]
    # They would take more options from a file in the user's home.
    return subprocess.run(command, capture_output=True, env={"PATH": os.environ["PATH"]}, timeout=PATIENCE, **options)


@pytest.mark.parametrize("tls", [False, True], ids=["tcp", "tls"])
@pytest.mark.parametrize("protocol", ["mqttv31", "mqttv311", "mqttv5"])
def test_mosquitto_sub_gets_what_mosquitto_pub_sent(new, protocol, tls):
    broker = new.any(tls=tls).start()
    common = ["-V", protocol, *(["--cafile", broker.authority] if tls else [])]
    session = [*common, "-c", "-i", "logger", "-q", 2, "-t", "lab/#"]
    mosquitto("sub", broker, *session, "-E", check=True)
    for qos in (1, 2):
        mosquitto("pub", broker, *common, "-q", qos, "-t", f"lab/{qos}", "-m", "é", check=True)
    assert mosquitto("sub", broker, *session, "-C", 2, "-F", "%t %q %p").stdout.decode() == "lab/1 1 é\nlab/2 2 é\n"
    picture = bytes(range(256)) * 1000
    mosquitto("pub", broker, *common, "-r", "-t", "camera", "-s", input=picture, check=True)
    assert mosquitto("sub", broker, *common, "-t", "camera", "-C", 1, "-N").stdout == picture


def test_mosquitto_pub_gives_a_token_as_its_password(new):
    server = new.tupled(auth=True, tls=True).start()
    words = ["--cafile", server.authority, "-q", 1, "-t", "t", "-m", "x", "-u", "anyone", "-P"]
    assert b"Connection Refused" in mosquitto("pub", server, *words, "wrong").stderr
    mosquitto("pub", server, *words, server.admin, check=True)
    assert server.topics() == ["t"]


def talk_with_paho(port, protocol, transport="tcp", authority=None, password=None):
    client = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=protocol, transport=transport)
    if authority:
        client.tls_set(str(authority))
    if password:
        client.username_pw_set("anyone", password)
    events = queue.Queue()
    client.on_connect = lambda *_: client.subscribe("paho/+", 2)
    client.on_subscribe = client.on_message = lambda _, __, event, *___: events.put(event)
    properties = None
    if protocol == paho.MQTTv5:
        properties = Properties(PacketTypes.PUBLISH)
        properties.UserProperty = ("unit", "°C")
    client.connect("127.0.0.1", port)
    client.loop_start()
    try:
        events.get(timeout=PATIENCE)
        for qos, payload in enumerate([b"", b"21.5", bytes(range(256)) * 400]):
            client.publish(f"paho/{qos}", payload, qos, properties=properties).wait_for_publish(PATIENCE)
            message = events.get(timeout=PATIENCE)
            assert (message.topic, message.qos, message.payload) == (f"paho/{qos}", qos, payload)
            assert not properties or message.properties.UserProperty == [("unit", "°C")]
    finally:
        client.disconnect()
        client.loop_stop()


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
@pytest.mark.parametrize("transport", ["tcp", "websockets"])
@pytest.mark.parametrize("protocol", [paho.MQTTv311, paho.MQTTv5], ids=["3.1.1", "5"])
def test_paho_hears_itself(new, protocol, transport, tls):
    broker = new.any(tls=tls).start()
    port = broker.port if transport == "tcp" else broker.websocket_port
    talk_with_paho(port, protocol, transport, broker.authority if tls else None)


def test_a_websocket_takes_its_token_from_the_password(new):
    server = new.tupled(auth=True).start()
    talk_with_paho(server.port, paho.MQTTv5, "websockets", password=server.admin)


def test_a_follower_relays_a_websocket(new):
    talk_with_paho(new.cluster().start().follower().port, paho.MQTTv5, "websockets")


def test_mqtt_listen_is_another_door_to_the_same_broker(new):
    server = new.tupled()
    port = server.reserve_port()
    server.flags += ["--mqtt-listen", f"127.0.0.1:{port}"]
    subscriber = server.start().subscriber("paho/1")
    talk_with_paho(port, paho.MQTTv311)
    assert subscriber.message().payload == b"21.5"
    stranger = Client(port)
    stranger.send(b"PING\r\n" * 30)
    assert stranger.last_words() == []
    stranger.close()


def test_a_page_from_another_origin_needs_to_be_allowed(new):
    server = new.tupled("--allow-origin", "https://app.example").start()
    for origin, status in [("https://app.example", 101), (f"http://{server.address}", 101), ("https://x.example", 403)]:
        assert server.http("GET", "/mqtt", origin=origin, **UPGRADE)[0] == status, origin


@pytest.fixture
def pages():
    """The origin that serves browser/."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=Path(__file__).with_name("browser"))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, args=[0.05]).start()
        yield f"http://127.0.0.1:{site.server_port}"
        site.shutdown()


def test_mqtt_js_in_a_browser_answers_and_leaves_its_will(new, pages, tmp_path):
    broker = new.any("--allow-origin", pages).start()
    status, answers = broker.subscriber("status/+"), broker.subscriber("answer/+", 2)
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--no-proxy-server", f"--user-data-dir={tmp_path}"]
    flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    command = [os.environ.get("CHROMIUM", "chromium"), *flags, f"{pages}/echo.html#{broker.websocket_port}"]
    with subprocess.Popen(command, start_new_session=True) as browser:
        try:
            assert [status.message().payload for _ in range(2)] == [b"online"] * 2
            for version in (4, 5):
                for qos, payload in enumerate([json.dumps({"text": "<b>é"}).encode(), b"", bytes(range(256)) * 400]):
                    status.publish(f"ask/{version}", payload, qos=qos)
                    answer = answers.message()
                    assert (answer.topic, answer.qos, answer.payload) == (f"answer/{version}", qos, payload)
        finally:
            os.killpg(browser.pid, signal.SIGKILL)
    assert [status.message().payload for _ in range(2)] == [b"offline"] * 2
