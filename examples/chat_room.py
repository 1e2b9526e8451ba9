"""A chat room. Messages stay in the space, and the server remembers how far each reader has got."""

from concurrent.futures import ThreadPoolExecutor

import tupled
from tupled.testing import Server

LINES = {
    "ada": ["Lunch?", "The noodle place, then.", "See you at one."],
    "bob": ["Yes, please.", "Anywhere but the canteen."],
    "cy": ["I will be late 🚲"],
}
TOTAL = sum(map(len, LINES.values()))


def hear(space: tupled.Space, reader: str, count: int) -> list[str]:
    """The next messages that this reader has not had."""
    messages = [space.read("said", {"room": "lobby"}, reader=reader) for _ in range(count)]
    return [f"{message.data['who']}: {message.data['text']}" for message in messages]


def chat(url: str, name: str) -> list[str]:
    with tupled.connect(url) as space:
        for text in LINES[name]:
            space.write("said", {"room": "lobby", "who": name, "text": text}, ttl="7d")
        return hear(space, name, TOTAL)


def main(url: str) -> None:
    with ThreadPoolExecutor(max_workers=len(LINES)) as threads:
        transcript, *others = threads.map(lambda name: chat(url, name), LINES)
    print(*transcript, sep="\n")
    assert all(other == transcript for other in others), "two people saw different orders"

    # Dee was not there. She replays the start, loses her connection, and carries on from where she was.
    with tupled.connect(url) as space:
        replay = hear(space, "dee", 2)
    with tupled.connect(url) as space:
        replay += hear(space, "dee", TOTAL - 2)
        assert space.read("said", {"room": "lobby"}, reader="dee", wait=0) is None
    assert replay == transcript
    print(f"OK: three people and a latecomer saw the same {TOTAL} messages in the same order")


if __name__ == "__main__":
    with Server() as server:
        main(server.url)
