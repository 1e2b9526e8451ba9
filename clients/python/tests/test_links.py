"""`scope` reaches linked spaces."""

from itertools import islice

from tupled.testing import Server


def test_scope_all_moves_entries_here_and_names_the_spaces_out_of_reach(connect):
    with Server() as near, Server() as far:
        here, there = connect(near.url), connect(far.url)
        here.write("sys.link", {"url": far.url}, key="far")
        first = there.write("job", {"n": 1})
        there.write("job", {"n": 2})
        assert here.take("job", scope="all").origin == first.id
        assert [job.data for job in here.list("job", {"n": 2}, scope="all")] == [{"n": 2}]

        far.stop()
        assert here.count("job", scope="all").unreachable == ["far"]
        assert here.list("job", scope="all").unreachable == ["far"]
        assert here.purge("job", scope="all").unreachable == ["far"]


def test_a_follower_of_every_space_sees_an_entry_go_to_the_space_that_it_was_written_for(connect):
    with Server() as near, Server() as far:
        here = connect(near.url)
        here.write("sys.link", {"url": far.url}, key="far")
        events = here.follow("job", scope="all", wait="1m")
        written = here.write("job", {"n": 1}, scope="far")
        seen = {(event.space, event.event): event.entry for event in islice(events, 3)}
        assert seen.keys() == {("local", "written"), ("far", "written"), ("local", "moved")}
        assert seen["far", "written"].origin == written.id

        far.stop()
        later = here.follow("job", scope="all", after=events.cursor, wait=0)
        assert (list(later), later.unreachable) == ([], ["far"])
