"""The arguments, variables, volumes and probes of the pods in deploy/kubernetes."""

import os
import re
import shutil

import pytest
import yaml

from clients import Operator, keys_and_cli
from hosts import DEPLOY, ENTRYPOINT, Container, Host, eventually, output

MEMBER = {name: name for name in ["ca.pem", "member.pem", "member.key", "api-keys"]}
SECRETS = {"member": MEMBER, "play-tls": {"tls.crt": "member.pem", "tls.key": "member.key"}}


@pytest.fixture
def objects():
    built = yaml.safe_load_all(output("kustomize", "build", DEPLOY / "kubernetes"))
    return {(it["kind"], it["metadata"]["name"]): it for it in built}


class Kubelet:
    def __init__(self, network, objects):
        self.network, self.objects = network, objects
        self.keys, cli = keys_and_cli(network, ["api"])
        self.operator = Operator(network, cli)
        self.probes = {}

    def start(self, workload, name, dns):
        pod = self.objects[workload]["spec"]["template"]["spec"]
        (container,) = pod["containers"]
        host = Host(self.network, name, dns)

        variables = {}
        for source in container["envFrom"]:
            variables |= self.objects["ConfigMap", source["configMapRef"]["name"]]["data"]
        fields = {
            "metadata.name": name,
            "status.podIP": host.address,
            "requests.cpu": container["resources"]["requests"]["cpu"],
        }
        for variable in container["env"]:
            (reference,) = variable["valueFrom"].values()
            variables[variable["name"]] = fields[reference.get("fieldPath") or reference["resource"]]
        args = [re.sub(r"\$\((\w+)\)", lambda it: variables[it[1]], arg) for arg in container["args"]]
        mounts = {
            mount["mountPath"]: (
                self.volume(pod, name, mount["name"]),
                "ro" if mount.get("readOnly") else "rw",
            )
            for mount in container["volumeMounts"]
        }
        host.start(Container(ENTRYPOINT + args, variables, mounts))

        ports = {port["name"]: port["containerPort"] for port in container["ports"]}
        gets = [value["httpGet"] for key, value in container.items() if key.endswith("Probe")]
        self.probes[name] = [
            f"{it['scheme']}://{host.address}:{ports[it['port']]}{it['path']}" for it in gets
        ]
        return host

    def volume(self, pod, pod_name, name):
        volume = next((it for it in pod["volumes"] if it["name"] == name), {})
        if "configMap" in volume:
            return self.network.directory(
                name, self.objects["ConfigMap", volume["configMap"]["name"]]["data"]
            )
        path = self.network.directory(f"{name}-{pod_name}")
        if "secret" in volume:
            for file, source in SECRETS[volume["secret"]["secretName"]].items():
                shutil.copy(self.keys / source, path / file)
                os.chown(path / file, 0, pod["securityContext"]["fsGroup"])
                (path / file).chmod(volume["secret"]["defaultMode"])
        return path

    def coordinator(self, ordinal):
        workload = "StatefulSet", "coordinator"
        name = f"coordinator-{ordinal}"
        return self.start(workload, name, [f"{name}.{self.objects[workload]['spec']['serviceName']}", "api"])

    def await_probes(self):
        # A kubelet checks no certificate, and has no key.
        for urls in self.probes.values():
            for url in urls:
                eventually(lambda url=url: self.operator.page(url, "--insecure"))


def test_coordinators_can_form_a_quorum_and_keep_it(objects):
    coordinators = objects["StatefulSet", "coordinator"]["spec"]
    service = objects["Service", coordinators["serviceName"]]["spec"]
    budget = objects["PodDisruptionBudget", "coordinator"]["spec"]
    assert coordinators["podManagementPolicy"] == "Parallel"
    assert (service["clusterIP"], service["publishNotReadyAddresses"]) == ("None", True)
    assert budget["maxUnavailable"] < coordinators["replicas"] / 2
    labels = coordinators["template"]["metadata"]["labels"]
    assert service["selector"] == budget["selector"]["matchLabels"] == labels


def test_an_apply_leaves_the_number_of_nodes_alone(objects):
    assert "replicas" not in objects["Deployment", "node"]["spec"]


def test_grace_periods_outlast_a_drain(objects):
    for workload in [("StatefulSet", "coordinator"), ("Deployment", "node")]:
        assert objects[workload]["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] > 25


def test_the_pods_make_a_cluster_in_which_a_lost_disk_can_be_replaced(network, objects):
    kubelet = Kubelet(network, objects)
    operator = kubelet.operator
    coordinators = [kubelet.coordinator(ordinal) for ordinal in range(3)]
    nodes = [kubelet.start(("Deployment", "node"), f"node-7c9f-{suffix}", []) for suffix in "abc"]
    kubelet.await_probes()
    operator.await_nodes(nodes)
    operator.teleport_between_nodes()

    # The steps in docs/deploying.md.
    coordinators[2].remove()
    shutil.rmtree(network.folder / "data-coordinator-2")
    operator.ask("members", "remove", 3)
    joining = 'id = 4\njoin = "coordinator-0.coordinator:7400,coordinator-1.coordinator:7400"\n'
    objects["ConfigMap", "coordinator-ids"]["data"]["coordinator-2.toml"] = joining
    kubelet.coordinator(2)

    def votes():
        members = operator.ask("status")["coordinators"]
        assert [it["id"] for it in members if not it["joining"]] == ["1", "2", "4"]

    eventually(votes)

    # While another pod is down, the quorum needs the newcomer. That pod then starts with the old --peers.
    assert coordinators[0].stop() == 0
    coordinators[0].remove()
    operator.teleport_between_nodes(z=9000)
    kubelet.coordinator(0)
    kubelet.await_probes()
