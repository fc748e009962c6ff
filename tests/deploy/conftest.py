from contextlib import contextmanager

import pytest

from compose import Compose
from hosts import Network


@contextmanager
def opened(folder):
    network = Network(folder)
    try:
        network.open()
        yield network
    finally:
        network.close()
        # pytest shows these after a failure.
        for log in sorted(folder.glob("*.log")):
            print(f"== {log.name}", *log.read_text().splitlines()[-20:], sep="\n")


@pytest.fixture
def network(tmp_path):
    with opened(tmp_path) as network:
        yield network


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """compose.yaml's six servers, shared by a file's tests."""
    with opened(tmp_path_factory.mktemp("compose")) as network:
        yield Compose(network)
