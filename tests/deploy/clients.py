"""What an operator does, from a host of their own."""

import json
import os
from dataclasses import replace

from hosts import ENTRYPOINT, MARCHLAND, UID, Container, Host, eventually, output


class Operator:
    def __init__(self, network, cli):
        self.host = Host(network, "operator", [])
        self.cli = cli

    def attempt(self, *args, **variables):
        cli = self.cli.with_variables(**variables)
        return self.host.run(replace(cli, command=[*cli.command, *map(str, args)]))

    def ask(self, *args, **variables):
        result = self.attempt(*args, "--json", **variables)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def get(self, url, *options):
        """The HTTP status and the body."""
        curl = ["curl", "--silent", "--show-error", "--max-time", "10", "--write-out", "%{http_code}"]
        trust = ["--cacert", self.cli.variables["MARCHLAND_TLS_CA"]]
        result = self.host.run(replace(self.cli, command=[*curl, *trust, *options, url]))
        assert result.returncode == 0, result.stderr
        return int(result.stdout[-3:]), result.stdout[:-3]

    def page(self, url, *options):
        status, body = self.get(url, *options)
        assert status == 200, body
        return body

    def await_nodes(self, hosts):
        def joined():
            status = self.ask("status")
            assert not status["stale"]
            assert [node["name"] for node in status["nodes"]] == sorted(host.hostname for host in hosts)
            return status

        return eventually(joined)

    def teleport_between_nodes(self, z=0):
        """Carries 25 gold from one node to another, on the cold land at `z`, and returns the trace id."""
        before = self.gold()
        first, second = [node["name"] for node in self.ask("status")["nodes"][:2]]
        # By way of the other node, as only a region that has really moved is safe from rebalancing.
        for x, route in [(0, [second, first]), (9000, [first, second])]:
            marker = self.ask("spawn", "marker", x, 64, z, "--load-radius", 1)["entity"]
            for node in route:
                self.ask("move", marker["region_id"], node)
        cart = self.ask("spawn", "cart", 0, 64, z, "--set", "gold=25")["entity"]
        arrival = self.ask("teleport", cart["id"], 9000, 64, z)
        assert (cart["node"], arrival["entity"]["node"]) == (first, second)
        assert self.gold() == before + 25
        return arrival["trace_id"]

    def gold(self):
        return int(self.ask("audit", "--total", "gold")["totals"].get("gold", 0))


def keys_and_cli(network, names):
    """Makes a new cluster's keys, and a command line that calls the coordinators at these names."""
    keys = network.directory("keys")
    output(MARCHLAND, "keygen", keys, "--hosts", ",".join(names))
    for file in keys.iterdir():
        os.chown(file, UID, UID)
    variables = {
        "MARCHLAND_ENDPOINT": ",".join(f"{name}:7400" for name in names),
        "MARCHLAND_TLS_CA": "/keys/ca.pem",
        "MARCHLAND_API_KEY_FILE": "/keys/admin.key",
    }
    return keys, Container(ENTRYPOINT, variables, {"/keys": (keys, "ro")})
