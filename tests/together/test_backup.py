"""A backup of a linked cluster brings back every feature in a new cluster."""

import pytest
from graphs import PREFIXES, numbers, write
from sites import eventually, run, transact

import tupled

CENTS = PREFIXES + "CONSTRUCT { ?s :cost ?n } WHERE { ?s :cents ?c BIND(?c * 2 AS ?n) }"


def fill(space):
    space.write("sys.space", {"mediation": True, "max_attempts": 3}, key="settings")
    space.write("sys.type", {"pattern": {"n": {"$type": "integer"}}}, key="job")
    space.write("sys.rule", {"type": "sale", "write": [{"type": "order", "data": {"n": "$.n"}}]}, key="reorder")
    space.write("sys.mapping", {"construct": CENTS}, key="cents")
    write(space, "offer", "[] :cents 21 . :cost rdfs:subPropertyOf :price .", graph="urn:offer")
    space.write("job.routed", {"n": 2**64 - 1}, key="k", priority=7, ttl="1d", to={"app": "a"}, as_={"app": "b"})
    space.write("job.later", {"n": 0}, delay="1d")
    space.write("job.dead", {"n": 0})
    space.claim("job.dead").fail("no such file", retry=False)
    for n in range(2):
        space.write("job.laned", {"n": n}, lane="one", priority=n)
        space.write("news", [n])
    space.read("news", reader="ada")


def snapshot(space):
    return {entry.id: entry.raw for entry in space.list("*,sys") if entry.type != "job.held"}


def test_a_restored_cluster_has_everything_but_old_claims_and_cursors(new_site, tmp_path):
    old, new, depot = new_site("old", 3), new_site("new", 3), new_site("depot")
    settings = depot.link_settings(depot.token("shop", "--allow", "read,write,take"))
    there, space, catalogue = depot.start().connect(), old.start().connect(), old.connect("catalogue")
    settings |= {"forward": [{"type": "order"}], "mirror": {"into": "catalogue", "type": "product"}}
    space.write("sys.link", settings, key="depot")
    write(there, "product", "[] :stock 1 .")
    assert catalogue.read("product", wait="90s")
    fill(space)
    space.write("job.held", {"n": 0})
    held = space.claim("job.held", lease="1h")
    expected, cursor = snapshot(space), space.follow("*").cursor
    transact(space, [{"op": "take", "type": "job.laned"}, {"op": "write", "type": "sale", "data": {"n": -1}}])
    backup = tmp_path / "backup"
    old.run("backup", backup)

    late = space.write("job.late", {"n": 0})
    last_fence = space.claim("job.late").fence
    old.kill()
    there.purge("product")
    write(there, "product", "[] :stock 2 .")
    run("check", backup)
    run("restore", backup, "--data", new.nodes[0].data)
    space, catalogue = new.start().connect(), new.connect("catalogue")
    # The restored folder is lost too, so all that follows has reached the other nodes.
    eventually(lambda: [node.get("lag") for node in new.status()["nodes"]] == [0, 0, 0])
    new.nodes[0].kill()

    assert snapshot(space) == expected
    with pytest.raises(tupled.Lost):
        space.ack(held.claim)
    assert space.write("job.late", {"n": 0}).id not in {late.id, *expected}
    assert space.claim("job.held", wait=0).fence > last_fence
    with pytest.raises(tupled.TooOld):
        next(space.follow("*", after=cursor, wait=0))
    assert space.read("news", reader="ada", wait=0).data == [1]
    assert space.take("job.laned", wait=0).data == {"n": 0}
    assert numbers(space, "?s :price ?n") == [42]
    with pytest.raises(tupled.Invalid):
        space.write("job", {"n": "text"})

    space.write("sale", {"n": 5})
    eventually(lambda: new.link_state() == "paused")
    assert (space.count("order"), numbers(catalogue, "?s :stock ?n")) == (1, [1])
    new.run("link", "confirm")
    assert there.read("order", wait="90s")
    assert [order.data for order in there.list("order")] == [{"n": 5}]
    eventually(lambda: numbers(catalogue, "?s :stock ?n") == [2])
