"""A meeting room whose devices know nothing of each other, and carry on through a crash of the server.

Every device reports its state in a presence entry, which is also how this script watches the room.
"""

import asyncio

import tupled
from tupled.aio import Space
from tupled.testing import Server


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


async def main(server: Server) -> None:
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
    print("OK: the room carried on through a restart")


if __name__ == "__main__":
    with Server(durable=True) as server:
        asyncio.run(main(server))
