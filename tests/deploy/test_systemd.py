"""The units' commands and their config file."""

import configparser
import os
import shutil

import pytest

from clients import Operator, keys_and_cli
from hosts import DEPLOY, UID, Container, Host


def service(role):
    unit = configparser.ConfigParser()
    unit.read_string((DEPLOY / f"systemd/marchland-{role}.service").read_text())
    return unit["Service"]


@pytest.mark.parametrize("role", ["coordinator", "node"])
def test_the_grace_period_outlasts_a_drain(role):
    assert service(role).getint("TimeoutStopSec") > 25


def test_the_units_make_a_cluster(network):
    keys, cli = keys_and_cli(network, ["c1", "c2", "c3"])
    config = (DEPLOY / "systemd/marchland.toml").read_text()

    def start(role, name, config):
        etc = network.directory(f"config-{name}", {"marchland.toml": config})
        for file in ["ca.pem", "member.pem", "member.key", "api-keys"]:
            os.chown(shutil.copy(keys / file, etc), UID, UID)
        mounts = {"/etc/marchland": (etc, "ro")}
        if state := service(role).get("StateDirectory"):
            mounts[f"/var/lib/{state}"] = (network.directory(f"state-{name}"), "rw")
        host = Host(network, name, [name])
        host.start(Container(service(role)["ExecStart"].split(), mounts=mounts))
        return host

    for number in [1, 2, 3]:
        start("coordinator", f"c{number}", config.replace("id = 1", f"id = {number}"))
    nodes = [start("node", name, config) for name in "ab"]
    operator = Operator(network, cli)
    operator.await_nodes(nodes)
    operator.teleport_between_nodes()

    # Restart=on-failure relies on this.
    operator.ask("drain", "a")
    assert nodes[0].process.wait(90) == 0
