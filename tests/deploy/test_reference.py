"""docs/reference.md and the alerts, against the program."""

import re

import pytest
import yaml

from hosts import DEPLOY, MARCHLAND, REPOSITORY, output

REFERENCE = (REPOSITORY / "docs/reference.md").read_text()
ALERTS = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def rows(text):
    return [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if line[:3] == "| `"
    ]


def section(title):
    return re.search(rf"^#+ {title}\n(.*?)(?=^#|\Z)", REFERENCE, re.MULTILINE | re.DOTALL)[1]


def helps(*command):
    """The help of every command below this one."""
    text = output(MARCHLAND, *command, "--help")
    found = {" ".join(command): text} if command else {}
    listing = re.search(r"^Commands:\n(.*?)\n\n", text, re.MULTILINE | re.DOTALL)
    for name in re.findall(r"^  (\S+)", listing[1], re.MULTILINE) if listing else []:
        if name != "help":
            found |= helps(*command, name)
    return found


HELPS = helps()


def documented_flags(command):
    """A table of flags is for the commands in the paragraph before it that starts with "For"."""
    flags = {}
    for commands, table in re.findall(r"^For (.*?):\n\n(.*?)\n\n", REFERENCE, re.MULTILINE | re.DOTALL):
        if command in quoted(commands) or commands == "every command":
            flags |= {quoted(flag)[0]: default for flag, default, _ in rows(table)}
    return flags


def test_the_reference_names_exactly_the_commands():
    named = {re.sub(r"( [A-Z]+)+$", "", quoted(row[0])[0]) for row in rows(section("Commands"))}
    assert named == HELPS.keys()
    for commands in re.findall(r"^For (.*?):\n", REFERENCE, re.MULTILINE | re.DOTALL):
        assert set(quoted(commands)) <= named


@pytest.mark.parametrize("command", HELPS)
def test_the_reference_names_exactly_the_flags_with_their_defaults(command):
    _, *parts = re.split(r"^ +(?:-\w, )?(--[\w-]+(?: <\S+>)?)", HELPS[command], flags=re.MULTILINE)
    flags = {re.sub("[<>]", "", flag): text for flag, text in zip(parts[::2], parts[1::2], strict=True)}
    del flags["--help"]
    documented = documented_flags(command)
    assert documented.keys() == flags.keys()
    for flag, text in flags.items():
        if default := re.search(r"\[default: (\S+)\]", text):
            assert documented[flag] == f"`{default[1]}`", flag


@pytest.fixture(scope="module")
def served(cluster):
    """For each role, each metric's type and labels."""
    cluster.operator.teleport_between_nodes()

    def scrape(address):
        text = cluster.operator.page(f"https://{address}/metrics", *cluster.bearer("read"))
        metrics = {}
        for family, kind in re.findall(r"^# TYPE (\S+) (\S+)", text, re.MULTILINE):
            name = family + "_total" * (kind == "counter")
            labels = "".join(re.findall(rf"^{name}(?:_count)?\{{(.*)\}}", text, re.MULTILINE))
            metrics[name] = (kind, set(re.findall(r'(\w+)="', labels)))
        return metrics

    return {"coordinator": scrape("coordinator-1:7400"), "node": scrape("node:7410")}


@pytest.mark.parametrize("role", ["coordinator", "node"])
def test_the_reference_names_exactly_the_metrics(served, role):
    documented = {}
    for metric, kind, _ in rows(section("Every server's metrics") + section(f"A {role}'s metrics")):
        name, *labels = re.findall(r"\w+", metric)
        documented[name] = (kind, set(labels))
    assert documented == served[role]


@pytest.mark.parametrize("alert", ALERTS, ids=lambda alert: alert["alert"])
def test_an_alert_uses_only_served_metrics(served, alert):
    # Prometheus makes `up` itself.
    metrics = served["coordinator"] | served["node"] | {"up": ("gauge", {"job"})}
    expression = re.sub(r'without \(.*?\)|\[.*?\]|".*?"', "", alert["expr"])
    selectors = re.findall(r"\b([a-z_]+)\b(?! *\()(?:\{(.*?)\})?", expression)
    assert selectors
    for name, matchers in selectors:
        assert set(re.findall(r"\w+", matchers)) <= metrics[name][1]


def test_every_alert_is_documented_and_seen_to_fire_and_not_to():
    names = {alert["alert"] for alert in ALERTS}
    assert set(re.findall(r"`(Marchland\w+)`", (REPOSITORY / "docs/operations.md").read_text())) == names
    tests = yaml.safe_load((REPOSITORY / "tests/deploy/alerts.yml").read_text())["tests"]
    cases = {(it["alertname"], bool(it["exp_alerts"])) for test in tests for it in test["alert_rule_test"]}
    assert cases == {(name, fires) for name in names for fires in [True, False]}
