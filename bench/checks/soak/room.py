"""MQTT devices whose names and topics never repeat, and a subscriber that is mostly away and must miss nothing."""

import asyncio

from checks.mqtt import Device

from .run import BALLAST, Run, check

SPACE = "room"
BATCH = 20


class Room:
    def __init__(self, run: Run) -> None:
        self.run = run

    async def work(self) -> None:
        await asyncio.to_thread(self._subscribe)
        async for turn in self.run.every(0.5):
            await asyncio.to_thread(self._come_and_go, f"sensor-{turn}")
            self.run.tally["MQTT messages"] += BATCH + 1

    def _subscribe(self) -> None:
        with Device(self.run.port, "archive", lasting=True) as archive:
            archive.subscribe(["readings/#", "gone/+"])

    def _come_and_go(self, name: str) -> None:
        readings = [f"{name} {n}" for n in range(BATCH)]
        with Device(self.run.port, name, lasting=True, will=f"gone/{name}") as sensor:
            sensor.subscribe([f"orders/{name}/#", f"$share/{name}/work/{name}"])
            sensor.publish((f"readings/{name}", reading) for reading in readings)
            sensor.publish([(f"state/{name}", BALLAST), (f"state/{name}", "")], retain=True)
        with Device(self.run.port, "archive", lasting=True) as archive:
            heard = [archive.message() for _ in range(BATCH + 1)]
            archive.leave()
        check(heard == [*readings, name], f"the subscriber got {heard} from {name}")
        # A clean start ends the lasting session.
        with Device(self.run.port, name) as sensor:
            sensor.leave()

    async def audit(self) -> None:
        figures = (await self.run.http("GET", "/metrics")).decode().splitlines()
        held = [line for line in figures if line.startswith(("tupled_mqtt_sessions", "tupled_mqtt_queued"))]
        check([line.split()[-1] for line in held] == ["1", "0"], f"only the subscriber should be left: {held}")
