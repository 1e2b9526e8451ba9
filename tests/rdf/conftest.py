import os
from pathlib import Path

import pytest
import rdflib

from endpoint import Endpoint
from linked import Spaces

# Otherwise rdflib respells literals, and would hide it if the server did.
rdflib.NORMALIZE_LITERALS = False


@pytest.fixture
def space(tupled_space):
    return tupled_space


@pytest.fixture
def endpoint(tupled_server, tupled_space):
    return Endpoint(tupled_server, tupled_space.name)


@pytest.fixture
def sample_data():
    if not os.environ.get("TUPLED_SAMPLE_DATA"):
        pytest.skip("set TUPLED_SAMPLE_DATA to a folder that holds soda-hall.ttl")
    return Path(os.environ["TUPLED_SAMPLE_DATA"])


@pytest.fixture
def spaces(tupled_server):
    with Spaces(tupled_server) as spaces:
        yield spaces
