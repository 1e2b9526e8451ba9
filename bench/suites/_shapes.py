"""Data of several sizes and kinds."""

import random
from typing import Any

FIELDS = {"n": 1234567, "kind": "resize", "owner": "team-images", "path": "/photos/2026/cat-0001.png", "width": 640}


def _reading(chance: random.Random) -> dict[str, Any]:
    place = f"{chance.randrange(99)} km from {chance.choice(['Anchorage', 'Pāhala', 'Nicoya', 'Hualien'])}"
    at = [round(chance.uniform(-180, 180), 4), round(chance.uniform(-90, 90), 4)]
    return {"time": chance.randrange(10**12), "size": chance.randrange(70) / 10, "place": place, "at": at, "felt": None}


_chance = random.Random(0)
SHAPES: dict[str, dict[str, Any]] = {
    "100 bytes": FIELDS,
    "100 KB of text": {"n": 1234567, "text": "A line of a page, in the plainest of words, ends.\n" * 2000},
    "100 KB of records": {"n": 1234567, "readings": [_reading(_chance) for _ in range(1000)]},
}
