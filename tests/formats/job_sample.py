"""What format 2 added for jobs: records, flows, limits, schedules, bodies and actions."""

import base64
import json
import time
from typing import Any

from sample import AGES, WORKER, Sample, refusal

BYTES = base64.b64encode(bytes(range(256))).decode()


class JobSample(Sample):
    """Two spaces: `NAME`, and `NAME-ticks`, which changes once a year and so is not listed."""

    @property
    def listed_spaces(self) -> list[str]:
        return [self.name]

    @property
    def spaces(self) -> list[str]:
        return [self.name, f"{self.name}-ticks"]

    def write_all(self, keeps_history: bool) -> None:
        self._records()
        self._owned_claim()
        self._bodies()
        self._flows()
        self._limits()
        self._schedules()
        self._actions()
        self._rules_and_defaults()

    def _records(self) -> None:
        options: dict[str, Any] = {"key": "may", "on_conflict": "once", "record_ttl": AGES, "meta": {"trace": "7f"}}
        first = self.claimed("invoice", **options, time_limit=AGES, backoff={"first": "5s", "jitter": 0.5})
        self.call("renew", claim=first["claim"], progress={"page": 3})
        self.call("fail", claim=first["claim"], error="not yet", delay="0")
        ack = {"claim": self.call("claim", type="invoice", **WORKER)["claim"], "result": [1.5], "request_id": "ack"}
        self.probe("ack", self.call("ack", **ack), **ack)
        self.probe("outcome", {"state": "done", "result": [1.5]}, id=first["id"])
        self.probe("write", {"id": first["id"], "kept": True}, type="invoice", data={}, **options)

        self.write("gone.taken", {}, record_ttl=AGES)
        self.call("take", type="gone")
        self.call("delete", id=self.write("gone.deleted", {}, record_ttl=AGES)["id"])
        self.call("outcome", id=self.write("gone.expired", {}, record_ttl=AGES, ttl="1ms")["id"], wait="1m")

        replaced = self.claimed("replaced", key="k")
        self.write("replaced", {"n": 2}, key="k")
        self.probe("ack", {"again": True}, only="same", claim=replaced["claim"])
        self.probe("claim", {"data": {"n": 2}, "attempts": 1}, type="replaced")

    def _owned_claim(self) -> None:
        """Only the token that made a claim, or an admin, finds it by its holder."""
        self.write("owned", {})
        claim = json.dumps({"type": "owned", "lease": AGES, **WORKER})
        held = {"entries": [{"claim": json.loads(self.stage.post(f"{self.name}/claim", claim, "link"))["claim"]}]}
        self.probes.append({**self.step("list", held, only="same", type="owned", holder=WORKER["as"]), "token": "link"})

    def _bodies(self) -> None:
        self.write("picture", {"n": 1}, body=BYTES, content_type="image/gif")
        self.write("picture", {"n": 2}, body=BYTES)
        taken = self.call("take", type="picture", request_id="picture")
        self.probe("take", taken, type="picture", request_id="picture")
        self.probe("take", {"data": {"n": 2}, "body": BYTES}, type="picture")

    def _flows(self) -> None:
        done, failed = self.claimed("part.done", record_ttl=AGES), self.claimed("part.failed", record_ttl=AGES)
        ready = self.write("part.ready", {}, record_ttl=AGES)
        self.write("total", {}, needs=[done["id"], failed["id"], ready["id"]], on_failure="run")
        doomed = self.write("doomed", {}, needs=[failed["id"]], delay="1h")
        self.call("ack", claim=done["claim"], result={"sum": 7})
        self.call("fail", claim=failed["claim"], error="no such file", retry=False)
        self.probe("claim", None, type="total")
        self.probe("take", {"id": ready["id"]}, type="part.ready")
        inputs = [{"state": "done", "result": {"sum": 7}}, {"error": "no such file"}, {"state": "taken"}]
        self.probe("claim", {"inputs": inputs}, type="total")
        self.probe("retry", {"count": 1}, type="part.failed")
        self.probe("show", {"state": "blocked", "outstanding": [failed["id"]], "delay": "1h"}, id=doomed["id"])

    def _limits(self) -> None:
        own = [{"value": 3, "paused": True}]
        self.write("sys.limit", {"type": "run", "by": "data.n", "running": 1, "fair": True, "overrides": own}, key="n")
        self.write("sys.limit", {"type": "mail", "rate": f"1/{AGES}"}, key="mail")
        self.claimed("run")
        for type, n in [("run", 1), ("run", 2), ("run", 3), ("mail", 1), ("mail", 2)]:
            self.write(type, {"n": n})
        self.probe("claim", [{"data": {"n": 2}}], only="same", type="run", limit=9)
        self.probe("claim", [{"data": {"n": n}} for n in (1, 2)], only="new", type="run", limit=9)
        self.probe("take", [{"data": {"n": 1}}], type="mail", limit=9)

    def _schedules(self) -> None:
        ticks, write = self.spaces[1], [{"type": "tick", "data": {"at": "$.time"}}]
        nightly = {"cron": "0 2 * * *", "zone": "Europe/Berlin", "missed": "all", "paused": True, "write": write}
        self.write("sys.schedule", nightly, key="nightly")
        soon = time.gmtime(time.time() + 3)
        cron = f"{soon.tm_sec} {soon.tm_min} {soon.tm_hour} {soon.tm_mday} {soon.tm_mon} *"
        self.write("sys.schedule", {"cron": cron, "overlap": "skip", "write": write}, ticks, key="yearly")
        tick = self.call("read", ticks, type="tick", wait="1m")
        # For a year, that tick's stored time keeps another from coming. After that, its entry's stored id does.
        self.probe("read", [tick], ticks, type="tick", limit=9)

    def _actions(self) -> None:
        path = self.call("actions", name="bell", label="Ring", write=[{"type": "ring", "data": "$"}])["path"]
        self.probes.append({"post": path, "body": '{"door":"front"}', "gives": {"ok": True}})
        self.probes.append({"post": f"{path}x", "body": "{}", "gives": refusal("NOTFOUND")})
        self.probe("take", {"data": {"door": "front"}}, type="ring")

    def _rules_and_defaults(self) -> None:
        self.write("sys.type", {"defaults": {"record_ttl": "1d", "priority": 4}}, key="chore")
        alert = {"type": "alert", "data": {"of": "$entry.priority"}}
        self.write("sys.rule", {"type": "chore", "on": ["taken"], "write": [alert]}, key="alarm")
        self.probe("write", {"version": 1}, type="chore", data={})
        self.probe("take", {"record_ttl": "1d"}, type="chore")
        self.probe("take", {"data": {"of": 4}}, type="alert")
