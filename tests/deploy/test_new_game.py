"""What `marchland new` writes for deploying a game."""

import json
import subprocess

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


def test_a_source_that_is_not_marchlands_leaves_no_game(tmp_path):
    command = [MARCHLAND, "new", tmp_path / "orchard", "--source", REPOSITORY / "node"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "say where it is with --source" in result.stderr
    assert not (tmp_path / "orchard").exists()
