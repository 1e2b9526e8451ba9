from contextlib import ExitStack

import pytest
from sites import Site


@pytest.fixture
def new_site(tmp_path):
    """Makes sites that end with the test. pytest shows their logs if it fails."""

    def make(name, size=1):
        site = Site(tmp_path / name, size)
        cleanup.enter_context(site.cleanup)
        return site

    with ExitStack() as cleanup:
        yield make
    for log in sorted(tmp_path.glob("*/*.log")):
        print(f"== {log}\n{log.read_text(errors='replace')}")
