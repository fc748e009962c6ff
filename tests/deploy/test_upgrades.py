"""The order of the upgrade scripts' steps. Docker, ssh and the program are stand-ins that record calls."""

import os
import subprocess

import pytest

from hosts import DEPLOY

# `health` fails for good once a call has matched $BREAKS.
STAND_IN = """#!/bin/sh
case "$*" in
    *health) ! grep -q -e "$BREAKS" "$CALLS" || { echo 'node a is lost'; exit 1; } ;;
    *'ps --quiet node') printf 'old-a\\nold-b\\n' ;;
    status) echo 'a  a:7410  active  1' ;;
    *) echo "$*" >>"$CALLS" ;;
esac
"""
COMPOSE = [
    *(f"--no-deps coordinator-{number}" for number in [1, 2, 3]),
    *(step for node in ["old-a", "old-b"] for step in ["--scale node=3 node", f"stop {node}", f"rm {node}"]),
]
SYSTEMD = [
    step
    for host, role in [("c1", "coordinator"), ("c2", "coordinator"), ("a", "node")]
    for step in ["mv marchland.new marchland", f"{host} systemctl restart marchland-{role}"]
]


@pytest.mark.parametrize(
    ("script", "steps"),
    [(["upgrade-compose"], COMPOSE), (["systemd/upgrade", "program", "c1,c2", "a"], SYSTEMD)],
)
@pytest.mark.parametrize("breaks_at", [None, 1, -1])
def test_one_process_is_replaced_at_a_time_until_one_leaves_the_cluster_unhealthy(
    tmp_path, script, steps, breaks_at
):
    for name in ["docker", "ssh", "program"]:
        (tmp_path / name).write_text(STAND_IN)
        (tmp_path / name).chmod(0o755)
    calls = tmp_path / "calls"
    calls.touch()
    breaks, expected = (steps[breaks_at], steps[: breaks_at + 1 or None]) if breaks_at else ("never", steps)
    variables = {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "CALLS": calls,
        "BREAKS": breaks,
        "PATIENCE": "0",
    }
    command = [DEPLOY / script[0], *script[1:]]
    result = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, check=False)

    made = calls.read_text().splitlines()
    assert all(call.endswith(step) for call, step in zip(made, expected, strict=True)), made
    assert (result.returncode, "node a is lost" in result.stderr) == ((1, True) if breaks_at else (0, False))
    assert ("upgrade finalize" in result.stdout) == (not breaks_at)
