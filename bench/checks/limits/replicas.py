"""The largest requests on a cluster, and how its leader's costs grow."""

from .bounds import Bound, require_limit
from .edges import MIB, padded
from .growth import Job, fill, served
from .subject import Subject


def largest_requests(leader: Subject) -> None:
    """They pass through one follower, and must reach the other, which is down meanwhile."""
    follower, late = leader.followers
    late.server.stop()
    write = {"op": "write", "type": "job", "data": {"a": "x" * (MIB - len(padded(0)))}}
    follower.call("ATOMIC", "main", [write] * 63)
    require_limit(follower.refusal("ATOMIC", "main", [write] * 65), "--max-request")
    require_limit(follower.refusal("WRITE", "main", "job", padded(MIB + 1)), "--max-entry")
    late.server.start()
    leader.until_level()
    late.server.expect(63)


def through_a_follower(leader: Subject, count: int) -> None:
    fill(leader.followers[0], count)
    served(leader.followers[1], count, "TAKE", "main", "job", "{}")


def catching_up(leader: Subject, count: int) -> None:
    leader.followers[0].server.stop()
    fill(leader, count)
    leader.followers[0].server.start()
    leader.until_level()


BOUNDS = [Bound("a request to a cluster", largest_requests, clustered=True, quick=False)]

JOBS = [
    Job("entries passed on by a cluster's followers", 5000, through_a_follower, clustered=True),
    Job("entries that a cluster's node has missed", 5000, catching_up, clustered=True),
]
