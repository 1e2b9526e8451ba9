"""A request for bids from whoever is listening, and then a vote on the cheapest."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import tupled
from tupled.testing import Server

# Each printer's price a page, and the largest job that it takes.
PRINTERS = {"inkwell": (7, 10_000), "pressto": (5, 10_000), "quill": (3, 100), "folio": (6, 2_000)}
VOTES = {"ada": True, "bob": False, "cy": True, "dee": True, "eve": False}


def printer(space: tupled.Space, name: str) -> None:
    """Reading leaves the tender for the other printers."""
    price, largest_job = PRINTERS[name]
    tender = space.read("tender")
    pages = tender.data["pages"]
    if pages <= largest_job:
        space.write("bid", {"tender": tender.id, "printer": name, "price": price * pages})
    else:
        print(f"{name} passes: the job is too large")


def member(space: tupled.Space, name: str) -> None:
    """A key allows one vote each. Reading the motion in the same step refuses a vote that comes after the close."""
    motion = space.read("motion")
    still_open = {"op": "read", "type": "motion", "id": motion.id}
    vote = {"op": "write", "type": "vote", "data": {"aye": VOTES[name]}, "key": name, "on_conflict": "error"}
    for _ in range(2 if name == "bob" else 1):  # Bob tries to vote twice.
        with suppress(tupled.Conflict):
            space.atomic([still_open, vote], wait=0)


def main(space: tupled.Space, threads: ThreadPoolExecutor) -> None:
    printers = [threads.submit(printer, space, name) for name in PRINTERS]
    members = [threads.submit(member, space, name) for name in VOTES]

    tender = space.write("tender", {"pages": 500}, ttl="1m")
    bids = space.take("bid", {"tender": tender.id}, limit=10, min=3, order="data.price", wait="1m")
    assert bids, "fewer than three printers bid"
    for bid in bids:
        print(f"{bid.data['printer']} bids {bid.data['price']}")
    cheapest = bids[0].data

    motion = space.write("motion", {"accept": cheapest})
    assert space.read("vote", limit=len(VOTES), min=len(VOTES), wait="1m"), "not everybody voted"
    space.delete(motion.id)
    for participant in printers + members:
        participant.result()

    tally = {group["value"]: group["count"] for group in space.count("vote", by="data.aye").groups}
    assert cheapest["printer"] == "pressto"
    assert tally == {True: 3, False: 2}
    print(f"OK: the bid from {cheapest['printer']} is accepted, by {tally[True]} votes to {tally[False]}")


if __name__ == "__main__":
    with Server() as server, ThreadPoolExecutor(max_workers=10) as threads, tupled.connect(server.url) as space:
        main(space, threads)
