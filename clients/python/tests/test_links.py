"""`scope="all"` reaches linked spaces."""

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
