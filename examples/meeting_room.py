"""A meeting room whose devices know nothing of each other, and carry on through a crash of the server.

The projectors, lamps and viewers use the tupled library, and report their state in presence entries, which is also how
this script watches them. The hall's sensor and lamp are stock MQTT clients, and the link to the agenda is plain HTTP.
"""

import asyncio
import json
import queue
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion

import tupled
from tupled.aio import Space
from tupled.testing import Server

MOTION, SWITCH = "hall/motion", "hall/lamp/set"


async def projector(url: str, name: str) -> None:
    """Routing: `take` gets only the commands that are addressed to this device, or to any projector."""
    async with (
        tupled.aio.connect(url, identity={"app": "projector", "device": name}) as space,
        space.presence("device", {"showing": None}, key=name) as me,
    ):
        while True:
            command = await space.take("show")
            await me.update({"showing": command.data["file"]})


async def lamp(url: str, name: str) -> None:
    """Broadcast: each named reader gets every event once."""
    async with tupled.aio.connect(url) as space, space.presence("device", {"level": 100}, key=name) as me:
        while True:
            event = await space.read("lumen.dim", reader=name)
            await me.update({"level": event.data["level"]})


async def viewer(url: str, name: str) -> None:
    """Shared state: `current` brings a late joiner up to date, and then the changes follow."""
    async with tupled.aio.connect(url) as space, space.presence("device", {"slide": None}, key=name) as me:
        async for event in space.follow("slide", current=True):
            if event.entry:
                await me.update({"slide": event.entry.data["number"]})


async def see(room: Space, state: dict[str, object], *devices: str) -> None:
    for name in devices:
        assert await room.read("device", state, key=name, wait="60s"), f"{name} never reported {state}"
    print(f"  {', '.join(devices)}: {state}")


async def meeting(server: Server) -> None:
    async with tupled.aio.connect(server.url) as room, asyncio.TaskGroup() as tasks:
        kinds = {"front": projector, "side": projector, "ceiling": lamp, "wall": lamp, "ada": viewer, "bob": viewer}
        devices = {name: tasks.create_task(kind(server.url, name)) for name, kind in kinds.items()}
        await room.read("device", limit=len(devices), min=len(devices))

        print("Each projector gets its own file")
        await room.write("show", {"file": "plan.pdf"}, to={"device": "front"}, ttl="1m")
        await room.write("show", {"file": "site.jpg"}, to={"device": "side"}, ttl="1m")
        await see(room, {"showing": "plan.pdf"}, "front")
        await see(room, {"showing": "site.jpg"}, "side")

        print("A rule lets Acme's slider drive Lumen's lamps")
        dim = {"type": "lumen.dim", "data": {"level": "$.position"}, "ttl": "1m"}
        await room.write("sys.rule", {"type": "acme.slider", "consume": True, "write": [dim]}, key="slider-to-lamps")
        await room.write("acme.slider", {"position": 30})
        await see(room, {"level": 30}, "ceiling", "wall")

        print("The viewers keep in step")
        await room.write("slide", {"number": 7}, key="deck")
        await see(room, {"slide": 7}, "ada", "bob")

        print("The server crashes and comes back. No device has any code for that")
        await asyncio.to_thread(server.restart)

        print("Cy joins late, and lands on the right slide")
        devices["cy"] = tasks.create_task(viewer(server.url, "cy"))
        await see(room, {"slide": 7}, "cy")

        print("Everything still works")
        await room.write("slide", {"number": 8}, key="deck")
        await room.write("acme.slider", {"position": 80})
        await room.write("show", {"file": "budget.pdf"}, to={"device": "side"}, ttl="1m")
        await see(room, {"slide": 8}, "ada", "bob", "cy")
        await see(room, {"level": 80}, "ceiling", "wall")
        await see(room, {"showing": "budget.pdf"}, "side")
        await see(room, {"showing": "plan.pdf"}, "front")

        print("Bob leaves")
        devices.pop("bob").cancel()
        assert await room.atomic([{"op": "absent", "type": "device", "key": "bob"}], wait="60s")
        assert {entry.key for entry in await room.list("device")} == set(devices)

        for device in devices.values():
            device.cancel()


@contextmanager
def mqtt_device(server: Server, name: str, commands: queue.Queue[str] | None = None) -> Iterator[mqtt.Client]:
    """A client that knows nothing of tupled. Given `commands`, it is a lamp, and puts those that it gets there."""
    client = mqtt.Client(CallbackAPIVersion.VERSION2, client_id=name)

    def subscribe(*_: object) -> None:
        client.subscribe(SWITCH, qos=1)

    if commands is not None:
        client.on_connect = subscribe
        client.on_message = lambda _client, _data, message: commands.put(message.payload.decode())
    client.connect(server.host, server.port)
    client.loop_start()
    try:
        yield client
    finally:
        client.disconnect()
        client.loop_stop()


def wire_the_lights(room: tupled.Space) -> None:
    """The entry `occupied` is the timer: each motion writes its key again, which restarts its ttl."""
    occupied = {"type": "occupied", "data": {}, "key": "hall", "ttl": "10m"}
    motion = {"type": "mqtt.message", "pattern": {"topic": MOTION, "value": "detected"}, "write": [occupied]}
    room.write("sys.rule", motion, key="motion")
    for event, command in [("written", "ON"), ("expired", "OFF")]:
        # With its topic as its key, the message is retained for a lamp that connects later.
        switch = {"type": "mqtt.message", "data": {"topic": SWITCH, "value": command}, "key": SWITCH}
        room.write("sys.rule", {"type": "occupied", "on": [event], "write": [switch]}, key=f"lights-{command.lower()}")


def lights(server: Server, room: tupled.Space) -> None:
    print("Three rules join an MQTT sensor to an MQTT lamp, with no program between them")
    wire_the_lights(room)
    commands: queue.Queue[str] = queue.Queue()
    with mqtt_device(server, "hall-sensor") as sensor, mqtt_device(server, "hall-lamp", commands):
        sensor.publish(MOTION, "detected", qos=1)
        assert commands.get(timeout=60) == "ON"
        print("  hall-lamp: ON")

        print("More motion restarts the ten minutes")
        sensor.publish(MOTION, "detected", qos=1).wait_for_publish(60)
        [timer] = room.list("occupied")
        assert (timer.version, timer.expires_at) == (2, timer.written_at + timedelta(minutes=10))

        print("Nobody moves. We wind the timer on to its last second, and the server crashes again")
        room.update(timer.id, {}, ttl="1s")
        server.restart()
        # A lamp that is back within that second first gets the retained ON again.
        while (command := commands.get(timeout=60)) == "ON":
            pass
        assert command == "OFF"
        print("  hall-lamp: OFF")


def agenda(server: Server, room: tupled.Space) -> None:
    """A browser that is left open at /display?device=door shows what this routes to it."""
    print("An action makes a link that sends a page to the display by the door")
    show = {"type": "display.show", "data": {"url": "$.page"}, "to": {"device": "door"}, "key": "door"}
    action = json.dumps({"name": "agenda", "label": "Show it by the door", "write": [show]}).encode()
    with urllib.request.urlopen(f"http://{server.host}:{server.port}/v1/spaces/main/actions", action) as reply:
        link = json.load(reply)["url"]
    urllib.request.urlopen(link, b"page=https://example.org/agenda").close()
    [sent] = room.list("display.show")
    assert (sent.to, sent.data) == ({"device": "door"}, {"url": "https://example.org/agenda"})
    print(f"  door: {sent.data}")


if __name__ == "__main__":
    with Server("--mqtt", "main", durable=True) as server, tupled.connect(server.url) as room:
        asyncio.run(meeting(server))
        lights(server, room)
        agenda(server, room)
    print("OK: the room carried on through two restarts")
