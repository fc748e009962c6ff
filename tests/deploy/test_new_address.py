"""A container that is made anew keeps its name and its volume, but not its address."""

import pytest

from compose import Compose
from hosts import eventually


@pytest.mark.parametrize("gracefully", [True, False])
def test_a_coordinator_is_found_again_at_a_new_address(network, gracefully):
    cluster = Compose(network)
    operator = cluster.operator
    operator.teleport_between_nodes()

    old = cluster.coordinators["coordinator-2"]
    if gracefully:
        assert old.stop() == 0
    old.remove()
    assert cluster.start("coordinator-2").address != old.address
    eventually(lambda: operator.page("https://coordinator-2:7400/readyz"))

    # From here on there is no quorum without it.
    assert cluster.coordinators["coordinator-1"].stop() == 0
    operator.await_nodes(cluster.nodes)
    operator.teleport_between_nodes(z=9000)
    assert operator.ask("audit", "--total", "gold", "--endpoint", "coordinator-2:7400")["totals"] == {
        "gold": "50"
    }
