"""The commands, variables and volumes of compose.yaml."""

import json
import os
import re
import shutil
import signal
from dataclasses import replace

import pytest
import yaml

from compose import COORDINATORS, Compose, services
from hosts import DEPLOY, DOCKERFILE, ENTRYPOINT, UID, Container, eventually, output

API = "https://coordinator-1:7400"


def test_grace_periods_outlast_a_drain():
    for name in [*COORDINATORS, "node"]:
        assert int(services()[name]["stop_grace_period"].removesuffix("s")) > 25


def test_a_teleport_crosses_hosts_and_jaeger_shows_it(cluster):
    operator = cluster.operator
    cluster.start("jaeger")
    eventually(lambda: operator.page("http://jaeger:16686/api/services"))
    trace = operator.teleport_between_nodes()

    def traced():
        spans = json.loads(operator.page(f"http://jaeger:16686/api/traces/{trace}"))["data"][0]["spans"]
        process = {span["operationName"]: span["processID"] for span in spans}
        assert {"teleport", "teleport.remove", "teleport.place"} <= process.keys()
        assert process["teleport.remove"] != process["teleport.place"]

    eventually(traced)
    settings = json.loads(operator.page(f"{API}/api/settings", *cluster.bearer("read")))
    assert settings["jaeger_url"].rstrip("/") == "http://localhost:16686"


def test_with_postgres_env_the_world_is_in_postgres_and_outlasts_its_restart(network):
    cluster = Compose(network, DEPLOY / "postgres.env")
    operator, database = cluster.operator, cluster.postgres
    operator.ask("spawn", "marker", 0, 64, 0, "--set", "gold=7")
    assert database.stop(signal.SIGINT) == 0
    assert "database" in operator.attempt("audit").stderr
    assert "\nmarchland_database_failing 1" in operator.page(f"{API}/metrics", *cluster.bearer("read"))
    database.start(cluster.container("postgres"))
    assert operator.gold() == 7
    assert "/keys/store" not in cluster.container("node").mounts


def test_prometheus_scrapes_every_server_and_evaluates_the_alerts(cluster):
    prometheus = cluster.start("prometheus")
    expected = {f"{name}:7400": "up" for name in COORDINATORS}
    expected |= {f"{node.address}:7410": "up" for node in cluster.nodes}
    alerts = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]

    def ask(path):
        return json.loads(cluster.operator.page(f"http://prometheus:9090/api/v1/{path}"))["data"]

    def scraped():
        targets = ask("targets")["activeTargets"]
        assert {it["labels"]["instance"]: it["health"] for it in targets} == expected, targets
        assert [rule["health"] for rule in ask("rules")["groups"][0]["rules"]] == ["ok"] * len(alerts)
        leaders = ask("query?query=sum(marchland_raft_is_leader)")["result"]
        assert [it["value"][1] for it in leaders] == ["2"]

    eventually(scraped)
    prometheus.remove()


def test_no_key_is_refused(cluster):
    result = cluster.operator.attempt("status", MARCHLAND_API_KEY_FILE=None)
    assert result.returncode != 0
    assert "key" in result.stderr
    for path in ["/", "/api/status", "/metrics"]:
        assert cluster.operator.get(API + path)[0] == 401
        assert cluster.operator.get(API + path, "--user", f"me:{cluster.key('read')}")[0] == 200
    assert cluster.operator.get("https://node:7410/metrics")[0] == 401


@pytest.mark.parametrize(
    ("weak", "strong", "command"),
    [("read", "write", ["spawn", "marker", 0, 64, 0]), ("write", "admin", ["audit"])],
)
def test_a_wrong_role_is_refused(cluster, weak, strong, command):
    result = cluster.operator.attempt(*command, MARCHLAND_API_KEY_FILE=f"/keys/authority/{weak}.key")
    assert result.returncode != 0
    assert strong in result.stderr
    cluster.operator.ask(*command, MARCHLAND_API_KEY_FILE=f"/keys/authority/{strong}.key")


def test_a_foreign_ca_is_refused(cluster):
    operator = cluster.operator
    foreign = {"/foreign": (cluster.network.directory("foreign"), "rw")}
    assert operator.host.run(Container([*ENTRYPOINT, "keygen", "/foreign"], mounts=foreign)).returncode == 0

    cli = replace(operator.cli, command=[*ENTRYPOINT, "status", "--timeout=2s"])
    cli = replace(cli, mounts=cli.mounts | foreign).with_variables(MARCHLAND_TLS_CA="/foreign/ca.pem")
    result = operator.host.run(cli)
    assert result.returncode != 0
    assert "certificate" in result.stderr

    # This node trusts the cluster's CA, so it is the coordinators that refuse.
    node = cluster.container("node")
    node = replace(node, mounts=node.mounts | foreign)
    operator.host.start(
        node.with_variables(MARCHLAND_TLS_CERT="/foreign/member.pem", MARCHLAND_TLS_KEY="/foreign/member.key")
    )

    def turned_away():
        assert "cannot reach a coordinator" in operator.host.log.read_text()

    eventually(turned_away)
    assert operator.host.hostname not in [node["name"] for node in operator.ask("status")["nodes"]]
    operator.host.stop()


def test_players_have_one_address_whichever_nodes_there_are_and_it_serves_no_metrics(cluster):
    operator, proxy = cluster.operator, cluster.start("play")
    bots = ["bots", "--count=4", "--seconds=1", "--gateways=play:7420", "--gateway-ca=/keys/authority/ca.pem"]
    assert "<canvas" in eventually(lambda: operator.page("https://play:7420/"))
    assert operator.get("https://play:7420/metrics", *cluster.bearer("admin"))[0] == 404
    assert int(operator.ask(*bots)["joined"]) == 4

    old, cluster.nodes = cluster.nodes, [cluster.start("node") for _ in cluster.nodes]
    operator.await_nodes(old + cluster.nodes)
    for node in old:
        assert node.stop() == 0
        node.remove()
    eventually(lambda: operator.page("https://play:7420/"))
    assert int(operator.ask(*bots)["joined"]) == 4
    proxy.remove()


def test_each_servers_health_check_passes_and_every_log_is_bounded(cluster):
    for name, host in [*cluster.coordinators.items(), ("node", cluster.nodes[0])]:
        kind, *command = cluster.services[name]["healthcheck"]["test"]
        check = replace(cluster.container(name), command=command)
        assert (kind, host.run(check).returncode) == ("CMD", 0)
        assert cluster.operator.host.run(check).returncode == 1
    assert all(service["logging"]["options"]["max-size"] for service in services("--profile", "*").values())


def test_stopping_the_coordinators_first_and_then_the_nodes_fails_no_process(network):
    cluster = Compose(network)
    cluster.operator.ask("spawn", "trader", 0, 64, 0, "--load-radius", 2, "--set", "gold=7")
    hosts = [*cluster.coordinators.items(), *(("node", node) for node in cluster.nodes)]
    assert [host.stop() for _, host in hosts] == [0] * len(hosts)
    for name, host in hosts:
        host.start(cluster.container(name))
    assert cluster.operator.await_nodes(cluster.nodes)["lost_nodes"] == []
    assert cluster.operator.gold() == 7


def test_a_coordinator_whose_volume_is_lost_is_replaced_as_the_docs_say(network):
    cluster = Compose(network)
    operator, host = cluster.operator, cluster.coordinators["coordinator-3"]
    operator.ask("spawn", "marker", 0, 64, 0, "--set", "gold=7")
    host.stop(signal.SIGKILL)
    shutil.rmtree(network.folder / "data-3")
    operator.ask("members", "remove", 3)
    docs = (DEPLOY.parent / "docs/deploying.md").read_text()
    (network.folder / ".env").write_text("\n".join(re.findall(r"^   (\w+=\S+)$", docs, re.MULTILINE)))
    cluster.services = services("--env-file", network.folder / ".env")
    host.start(cluster.container("coordinator-3"))

    def votes():
        assert [it["id"] for it in operator.ask("members")["coordinators"] if not it["joining"]] == list(
            "124"
        )

    eventually(votes)
    # The next `up` gives the same settings to the others.
    assert cluster.coordinators["coordinator-1"].stop() == 0
    cluster.coordinators["coordinator-1"].start(cluster.container("coordinator-1"))
    eventually(lambda: operator.ask("health"))
    assert operator.gold() == 7


def test_a_backup_is_restored_into_a_new_cluster_as_the_docs_say(network):
    cluster = Compose(network)
    operator = cluster.operator
    backups = {"/backups": (network.directory("backups", owner=UID), "rw")}
    operator.cli = replace(operator.cli, mounts=operator.cli.mounts | backups)
    operator.ask("spawn", "marker", 0, 64, 0, "--set", "gold=7")
    operator.ask("backup", "/backups/world")
    for host in [*cluster.nodes, *cluster.coordinators.values()]:
        host.remove()
    for volume in network.folder.glob("data-*"):
        shutil.rmtree(volume)

    for name in cluster.coordinators:
        cluster.start(name)
    operator.await_nodes([])
    operator.ask("restore", "/backups/world")
    operator.await_nodes([cluster.start("node")])
    assert operator.gold() == 7


def test_the_images_cache_gives_a_new_time_to_exactly_the_files_that_differ(tmp_path):
    copy = re.search(r"(mkdir -p /build/source.*?)&& cargo build", DOCKERFILE, re.DOTALL)[1] + "&& true"
    source, built = tmp_path / "source", tmp_path / "built"

    def build(files):
        shutil.rmtree(source, ignore_errors=True)
        for name, text in files.items():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).write_text(text)
            os.utime(source / name, (1, 1))
        places = {"/build/source": built, "/source": source}
        output("sh", "-ec", re.sub("|".join(places), lambda it: str(places[it[0]]), copy))
        found = {str(it.relative_to(built)): it for it in built.rglob("*") if it.is_file()}
        assert {name: file.read_text() for name, file in found.items()} == files
        fresh = {name for name, file in found.items() if file.stat().st_mtime > 2}
        for file in found.values():
            os.utime(file, (2, 2))
        return fresh

    assert len(build({"lib/same.rs": "1", "game/main.rs": "1", "gone/mod.rs": "1"})) == 3
    assert build({"lib/same.rs": "1", "game/main.rs": "2", "gone": "1"}) == {"game/main.rs", "gone"}


def test_only_the_operator_gets_the_key_of_the_ca(cluster):
    for name in [*COORDINATORS, "node", "prometheus"]:
        files = {
            file.name for source, _ in cluster.container(name).mounts.values() for file in source.iterdir()
        }
        assert "ca.pem" in files
        assert "ca.key" not in files


def test_running_keygen_again_renews_the_certificate_of_running_servers(cluster):
    key, certificate = cluster.key("admin"), cluster.network.folder / "member/member.pem"
    old = certificate.read_text()
    cluster.keygen()
    assert certificate.read_text() != old
    assert cluster.key("admin") == key

    def served():
        curl = ["curl", "--silent", "--cacert", "/keys/authority/ca.pem", "--write-out", "%{certs}"]
        result = cluster.operator.host.run(replace(cluster.operator.cli, command=[*curl, f"{API}/healthz"]))
        assert "".join(certificate.read_text().split()) in "".join(result.stdout.split())

    eventually(served)


def test_nodes_scale_up_and_down(cluster):
    operator = cluster.operator
    gold = operator.gold()
    cluster.nodes.append(cluster.start("node"))
    operator.await_nodes(cluster.nodes)
    leaver = cluster.nodes.pop(0)
    marker = operator.ask("spawn", "marker", 0, 64, 20000, "--load-radius", 1, "--set", "gold=7")["entity"]
    operator.ask("move", marker["region_id"], leaver.hostname)
    assert leaver.stop() == 0
    leaver.remove()
    operator.await_nodes(cluster.nodes)
    assert operator.ask("entity", marker["id"])["entity"]["node"] in [it.hostname for it in cluster.nodes]
    assert operator.gold() == gold + 7


def test_logs_are_json_and_hold_no_secret(cluster):
    private = re.search(r"-\n(.+)", (cluster.network.folder / "member/member.key").read_text())[1]
    secrets = [private, *map(cluster.key, ["read", "write", "admin"])]
    for host in [*cluster.coordinators.values(), *cluster.nodes]:
        log = host.log.read_text()
        assert [json.loads(line) for line in log.splitlines()]
        assert not any(secret in log for secret in secrets)
