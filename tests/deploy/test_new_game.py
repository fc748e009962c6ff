"""What `marchland new` writes for deploying a game."""

import json
import subprocess
import tomllib

from hosts import MARCHLAND, REPOSITORY, output


def test_a_new_game_holds_all_that_its_image_and_its_cluster_need(tmp_path):
    game = tmp_path / "Apple_Orchard"
    assert "--tag apple-orchard ." in output(MARCHLAND, "new", game)

    config = json.loads(
        output("docker-compose", "--file", game / "deploy/compose.yaml", "config", "--format", "json")
    )
    assert (config["name"], config["services"]["node"]["image"]) == ("apple-orchard", "apple-orchard")
    mounts = [mount for service in config["services"].values() for mount in service.get("volumes", [])]
    folders = {mount["source"] for mount in mounts if mount["type"] == "bind"}
    assert folders == {str(path.parent) for path in game.glob("deploy/*/*")}
    assert "ARG BIN=Apple_Orchard\n" in (game / "deploy/Dockerfile").read_text()

    packages = json.loads(output("cargo", "metadata", "--format-version=1", cwd=game))["packages"]
    local = [package["manifest_path"] for package in packages if not package["source"]]
    assert len(local) == 7
    assert all(path.startswith(f"{game}/") for path in local)

    ours = tomllib.loads((REPOSITORY / "patches/protobuf-build/Cargo.toml").read_text())
    its = tomllib.loads((game / "vendor/protobuf-build/Cargo.toml").read_text())
    assert all(its[table] == ours[table] for table in ["features", "dependencies"])


def test_what_a_cluster_leaves_in_the_source_reaches_no_game_commit_or_package(tmp_path):
    source = tmp_path / "source"
    output("git", "checkout-index", "--all", f"--prefix={source}/", cwd=REPOSITORY)
    for folder in ["deploy", "deploy/kubernetes/keys", "deploy/haproxy"]:
        output(MARCHLAND, "keygen", source / folder, "--hosts", "localhost")
        for name in [".env", "world.backup"]:
            (source / folder / name).write_text("secret")
    tracked = set(output("git", "ls-files", "deploy", cwd=REPOSITORY).split())
    left = {path.name for path in source.glob("deploy/haproxy/*")} - {"haproxy.cfg"}
    assert {"ca.key", "api-keys", ".env"} < left

    game = tmp_path / "orchard"
    output(MARCHLAND, "new", game, "--source", source)
    assert not left & {path.name for path in game.rglob("*")}
    packaged = output("cargo", "package", "--list", "--allow-dirty", "--quiet", cwd=source).split()
    assert {path for path in packaged if path.startswith("deploy/")} == tracked

    output("git", "init", "--quiet", game)
    in_game = [f"deploy/{name}" for name in sorted(left)]
    assert output("git", "check-ignore", *in_game, cwd=game).split() == in_game


def test_a_source_that_is_not_marchlands_leaves_no_game(tmp_path):
    command = [MARCHLAND, "new", tmp_path / "orchard", "--source", REPOSITORY / "node"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "say where it is with --source" in result.stderr
    assert not (tmp_path / "orchard").exists()
