"""Stands in for a container engine: a network namespace for each host, a bridge, and DNS."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
import uuid
from dataclasses import dataclass, field, replace
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
DEPLOY = REPOSITORY / "deploy"
MARCHLAND = Path(os.environ.get("MARCHLAND", REPOSITORY / "target/debug/marchland")).resolve()
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
UID = int(re.search(r"^USER (\d+)", DOCKERFILE, re.MULTILINE)[1])
ENTRYPOINT = json.loads(re.search(r"^ENTRYPOINT (.+)", DOCKERFILE, re.MULTILINE)[1])
POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"))
HUB = "10.78.0.254"
PATIENCE = 90


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def eventually(probe):
    """Waits until `probe` passes its assertions, and returns its result."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return probe()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.25)


@dataclass(frozen=True)
class Container:
    command: list
    variables: dict = field(default_factory=dict)
    # From a path inside to (a directory outside, "ro" or "rw").
    mounts: dict = field(default_factory=dict)

    def with_variables(self, **variables):
        """None unsets one."""
        merged = self.variables | variables
        return replace(self, variables={name: value for name, value in merged.items() if value is not None})


class Network:
    """Nothing in it has a route to the machine's own network."""

    def __init__(self, folder):
        self.folder = folder
        self.prefix = f"marchland-{uuid.uuid4().hex[:8]}"
        self.hosts = []
        self.count = 0
        self.dns = None

    def open(self):
        output("ip", "netns", "add", self.prefix)
        # Left to itself, a bridge changes its MAC address as hosts come and go, and DNS stalls.
        self.ip("link add hub up address 02:00:00:00:00:fe type bridge")
        self.ip(f"address add {HUB}/24 dev hub")
        self.ip("link set lo up")

        self.programs = self.directory("programs", owner=0)
        shutil.copy(MARCHLAND, self.programs / "marchland")
        for name in ["haproxy", "jaeger", "prometheus"]:
            shutil.copy(shutil.which(name), self.programs)

        self.names = self.directory("names", owner=0)
        options = [
            "--keep-in-foreground",
            "--conf-file=/dev/null",
            "--no-resolv",
            "--no-hosts",
            "--pid-file=",
        ]
        options += ["--user=root", "--local=/#/", f"--addn-hosts={self.names}", "--log-facility=-"]
        log = self.folder / "dns.log"
        with log.open("w") as file:
            self.dns = subprocess.Popen(
                ["ip", "netns", "exec", self.prefix, "dnsmasq", *options], stderr=file
            )

        def started():
            assert "started" in log.read_text()

        eventually(started)

    def close(self):
        for host in list(self.hosts):
            host.remove()
        if self.dns:
            self.dns.kill()
            self.dns.wait()
        output("ip", "netns", "delete", self.prefix)
        shutil.rmtree(self.programs)

    def ip(self, line):
        output("ip", "-n", self.prefix, *line.split())

    def directory(self, name, files=None, owner=UID):
        path = self.folder / name
        if not path.exists():
            path.mkdir()
            path.chmod(0o755)
            os.chown(path, owner, owner)
        for file, text in (files or {}).items():
            (path / file).write_text(text)
            (path / file).chmod(0o644)
        return path

    def publish(self):
        lines = [f"{host.address} {name}\n" for host in self.hosts for name in host.names]
        (self.names / "hosts").write_text("".join(lines))
        self.dns.send_signal(signal.SIGHUP)


class Host:
    def __init__(self, network, hostname, names):
        """Only `names` resolve, and no address is ever used twice."""
        network.count += 1
        self.network, self.hostname, self.names = network, hostname, names
        self.address = f"10.78.0.{network.count}"
        self.space = f"{network.prefix}-{network.count}"
        self.log = network.folder / f"{network.count}-{hostname}.log"
        self.process = None

        files = {
            "resolv.conf": f"nameserver {HUB}\n",
            "hosts": f"127.0.0.1 localhost\n{self.address} {hostname}\n",
            "passwd": f"nobody:x:{UID}:{UID}::/nonexistent:/usr/sbin/nologin\n",
        }
        self.etc = network.directory(f"etc-{network.count}", files, owner=0)
        output("ip", "netns", "add", self.space)
        network.hosts.append(self)
        self.link = f"to-{network.count}"
        network.ip(f"link add {self.link} up master hub type veth peer name eth0 netns {self.space}")
        for line in [f"address add {self.address}/24 dev eth0", "link set eth0 up", "link set lo up"]:
            output("ip", "-n", self.space, *line.split())
        network.publish()

    def command(self, container):
        mounts = {"/etc": (self.etc, "ro"), "/usr/local/bin": (self.network.programs, "ro")}
        for target in container.mounts:
            if target.startswith("/etc/"):
                (self.etc / target.removeprefix("/etc/")).mkdir(exist_ok=True)
        triples = [[source, target, mode] for target, (source, mode) in (mounts | container.mounts).items()]
        variables = {"PATH": f"/usr/local/bin:/usr/bin:/bin:{POSTGRES}"} | container.variables
        return [
            *["ip", "netns", "exec", self.space, "unshare", "--mount", "--uts"],
            *[Path(__file__).with_name("enter"), self.network.directory("root"), self.hostname, str(UID)],
            *[word for triple in triples for word in triple],
            *["--", "env", "-i", *[f"{name}={value}" for name, value in variables.items()]],
            *container.command,
        ]

    def start(self, container):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command(container), stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def run(self, container):
        return subprocess.run(self.command(container), capture_output=True, text=True, timeout=PATIENCE)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)

    def remove(self):
        """The link goes first, so that peers hear nothing, as when a machine dies."""
        self.network.ip(f"link delete {self.link}")
        if self.process:
            self.process.kill()
            self.process.wait()
        output("ip", "netns", "delete", self.space)
        self.network.hosts.remove(self)
        self.network.publish()
