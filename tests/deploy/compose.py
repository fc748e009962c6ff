"""`docker compose up`, on the hosts of a Network."""

import json
import os
import re
import uuid
from pathlib import Path

from clients import Operator
from hosts import DEPLOY, DOCKERFILE, ENTRYPOINT, UID, Container, Host, output

# The directories that the images give to their user. A volume anywhere else is root's.
OWNED = [
    *re.findall(r"/empty(/\S+)", re.search(r"^RUN mkdir .*", DOCKERFILE, re.MULTILINE)[0]),
    "/prometheus",
    "/var/lib/postgresql/data",
]
ENTRYPOINTS = {
    "marchland": ENTRYPOINT,
    "haproxy": [],
    "jaegertracing/jaeger": ["jaeger"],
    "prom/prometheus": ["prometheus"],
}
COORDINATORS = ["coordinator-1", "coordinator-2", "coordinator-3"]


def services(*flags):
    command = ["docker-compose", "--file", DEPLOY / "compose.yaml", *flags, "config"]
    return json.loads(output(*command, "--format", "json", env={"PATH": os.environ["PATH"]}))["services"]


class Compose:
    def __init__(self, network, env_file=os.devnull):
        self.network = network
        # Naming a profile leaves out those of the file.
        self.services = services("--profile", "cli") | services("--env-file", env_file)
        self.operator = Operator(network, self.container("cli"))
        self.keygen()
        self.postgres = self.start("postgres") if "postgres" in self.services else None
        self.coordinators = {name: self.start(name) for name in COORDINATORS}
        self.nodes = [self.start("node") for _ in range(self.services["node"]["deploy"]["replicas"])]
        self.operator.await_nodes(self.nodes)

    def container(self, name):
        service = self.services[name]
        mounts = {}
        for volume in service.get("volumes", []):
            source, target = Path(volume["source"]), volume["target"]
            if volume["type"] == "volume":
                source = self.network.directory(source, owner=UID if target in OWNED else 0)
            mounts[target] = (source, "ro" if volume.get("read_only") else "rw")
        entrypoint = service.get("entrypoint") or ENTRYPOINTS[service["image"].split(":")[0]]
        command = [word.replace("$$", "$") for word in entrypoint + (service.get("command") or [])]
        return Container(command, mounts=mounts).with_variables(**service.get("environment", {}))

    def keygen(self):
        result = self.operator.host.run(self.container("keygen"))
        assert result.returncode == 0, result.stderr

    def start(self, name):
        """Docker names a container's host at random, and resolves that name and its service's."""
        hostname = uuid.uuid4().hex[:12]
        host = Host(self.network, hostname, [hostname, name])
        host.start(self.container(name))
        return host

    def key(self, role):
        return (self.network.folder / "authority" / f"{role}.key").read_text().strip()

    def bearer(self, role):
        return "--header", f"authorization: Bearer {self.key(role)}"
