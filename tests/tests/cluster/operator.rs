//! An operator's bad day, on real processes: seeing what has failed, managing players, and trusting backups.

use std::{fs, path::Path, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use marchland::client::Join;
use marchland_tests::{
    process::{Cluster, Output, Ports, Program, fetch, output},
    requests::at,
};
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::{BAZAAR, bazaar, ground};

async fn cli(cluster: &Cluster, line: &str) -> Result<Output> {
    cluster.cli(&line.split(' ').collect::<Vec<_>>()).await
}

async fn alone(line: &str) -> Result<Output> {
    output(Command::new(BAZAAR).args(line.split(' '))).await
}

/// Waits until one of these processes has logged a line with all of these parts.
async fn logged(cluster: &Cluster, names: &[&str], parts: &[&str]) -> Result<()> {
    let has_it =
        |name: &&str| cluster.log(name).lines().any(|line| parts.iter().all(|part| line.contains(part)));
    cluster
        .api
        .eventually(|| async {
            names.iter().any(has_it).then_some(()).with_context(|| format!("no line has {parts:?}"))
        })
        .await
}

fn last_json(output: &Output) -> Result<Value> {
    ensure!(!output.succeeded, "{output:?}");
    serde_json::from_str(output.stderr.lines().last().unwrap_or_default())
        .with_context(|| format!("{output:?}"))
}

#[tokio::test]
async fn a_killed_node_and_a_dead_follower_show_in_the_log_the_status_the_metrics_and_the_health()
-> Result<()> {
    // With this lease, a failover that waited for it would be told as a silence.
    let cluster = bazaar().with("MARCHLAND_LEASE", "30s").start().await?;
    let marker = cluster.api.anchor(at(0, 0), "a").await?;
    assert!(cli(&cluster, "health").await?.text()?.starts_with("Healthy"));
    let leaders = cluster.leaders().await?;
    let (followers, up): (Vec<_>, Vec<_>) =
        ["3", "2", "1"].into_iter().partition(|name| !leaders.contains(name));
    let follower = followers[0];

    cluster.kill("a");
    logged(
        &cluster,
        cluster.coordinators(),
        &["WARN", "node a is lost: its process has ended", "lease=", &format!("{}\"", marker.region_id)],
    )
    .await?;
    cluster.kill(follower);
    logged(&cluster, &up, &["WARN", &format!("coordinator {follower} does not answer; 2 of 3 do")]).await?;
    let status = cli(&cluster, "status").await?.text()?;
    let has_row = |first: &str, word| {
        status.lines().any(|line| line.starts_with(&format!("{first} ")) && line.contains(word))
    };
    assert!(has_row("a", " lost ") && has_row(follower, "unreachable"), "{status}");
    cli(&cluster, "health")
        .await?
        .complains_of(&["node a is lost", &format!("coordinator {follower} does not answer")])?;
    let metrics = fetch(&cluster.address(up[0]), "/metrics").await?;
    for line in [
        &format!("marchland_coordinator_reachable{{coordinator=\"{follower}\"}} 0"),
        "marchland_nodes_lost 1",
        "marchland_build_info{version=\"0.",
    ] {
        assert!(metrics.contains(line), "{line} is not in {metrics}");
    }

    cli(&cluster, "forget b").await?.complains_of(&["no lost node"])?;
    cli(&cluster, "forget a").await?.text()?;
    cluster.start(follower)?;
    cluster.api.eventually(|| async { cli(&cluster, "health").await?.text() }).await?;
    ["1", "2"].into_iter().for_each(|name| cluster.kill(name));
    let health = cli(&cluster, "health --json").await?;
    assert!(
        health.stdout.contains("no quorum") && last_json(&health)?["error"]["reason"] == "UNHEALTHY",
        "{health:?}"
    );
    assert!(cli(&cluster, "status").await?.succeeded);
    Ok(())
}

#[tokio::test]
async fn a_node_that_is_starved_says_so() -> Result<()> {
    let cluster = ground().sized(1, 1).with("MARCHLAND_LEASE", "30s").start().await?;
    cli(&cluster, "spawn clock 0 0 0 --load-radius 1").await?.text()?;
    let starve = async {
        loop {
            cluster.signal("a", Signal::SIGSTOP)?;
            cluster.api.env.sleep(Duration::from_millis(230)).await;
            cluster.signal("a", Signal::SIGCONT)?;
            cluster.api.env.sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::select! {
        ended = starve => ended,
        found = logged(&cluster, &["a"], &["WARN", "have skipped", "marchland tps"]) => found,
    }
}

#[tokio::test]
async fn an_error_is_json_where_json_was_asked_for() -> Result<()> {
    let (cluster, ports) = (bazaar().sized(1, 1).start().await?, Ports::reserve()?);
    let (taken, config) = (cluster.address("1"), cluster.path("json.toml"));
    fs::write(&config, "log-format = 'json'")?;
    for (flags, cause) in [
        ("--log-format json".into(), "in use"),
        (format!("--config {}", config.display()), "in use"),
        ("--runners 0 --log-format=json".into(), "1 to 1024"),
        ("--config /nowhere --log-format json".into(), "config file"),
    ] {
        let line =
            last_json(&alone(&format!("node --coordinators {taken} --listen {taken} {flags}")).await?)?;
        assert!(
            line["level"] == "ERROR"
                && line["timestamp"].is_string()
                && line["message"].to_string().contains(cause),
            "{line}"
        );
    }
    for (line, reason, code) in [
        (format!("spawn dragon 0 0 0 --endpoint {taken}"), "UNKNOWN_CLASS", 1),
        (format!("status --endpoint {}", ports.address(0)), "UNREACHABLE", 1),
        ("backup verify /nowhere".into(), "FAILED", 1),
        ("owner here there".into(), "USAGE", 2),
    ] {
        let ended = Command::new(BAZAAR).args(line.split(' ')).arg("--json").output()?;
        let error: Value = serde_json::from_slice(&ended.stderr)?;
        assert_eq!(
            (&error["error"]["reason"], ended.status.code(), ended.stdout.len()),
            (&reason.into(), Some(code), 0)
        );
    }
    Ok(())
}

#[tokio::test]
async fn entities_messages_and_tickets_are_managed_from_the_command_line() -> Result<()> {
    let cluster = ground().sized(1, 1).start().await?;
    let spawned = cli(&cluster, "spawn marker -40 0 -40 --set inventory.wood=3 --json").await?.json()?;
    let id = spawned["entity"]["id"].as_str().context("no id")?;
    cli(&cluster, "spawn marker 900 0 0").await?.text()?;
    let near = cli(&cluster, "entities --class marker --near -41 0 -41 5").await?.text()?;
    assert!(near.contains(id) && near.lines().count() == 2, "{near}");
    assert!(cli(&cluster, "entities --limit 1").await?.text()?.contains("There are more"));

    let changed = cli(
        &cluster,
        &format!("update {id} --set name=7 --add gold=-5 --add inventory.iron=+2 --remove inventory.wood"),
    )
    .await?
    .text()?;
    assert!(["\"7\"", "-5", "{\"iron\": 2}"].iter().all(|part| changed.contains(part)), "{changed}");
    cli(&cluster, &format!("update {id} --set gold=1 --expected-version 1"))
        .await?
        .complains_of(&["version 2"])?;
    cli(&cluster, &format!("send {id} {{\"Word\":\"hello\"}}")).await?.text()?;
    assert!(cli(&cluster, &format!("entity {id}")).await?.text()?.contains("hello"));
    cli(&cluster, "send -1,0,-1 {\"Word\":\"hello\"}").await?.complains_of(&["a place only forwards"])?;
    cli(&cluster, "send global {\"Word\":\"hello\"}").await?.complains_of(&["the world only counts"])?;
    assert!(cli(&cluster, "send global hello").await?.stderr.contains("not JSON"));
    cli(&cluster, &format!("delete {id}")).await?.text()?;
    cli(&cluster, &format!("delete {id}")).await?.complains_of(&["no entity"])?;

    cli(&cluster, "tickets create town -3 -3 2 2 --dormant").await?.text()?;
    let tickets = cli(&cluster, "tickets").await?.text()?;
    assert!(
        tickets.contains("town") && tickets.contains("-3, -3") && tickets.contains("loaded"),
        "{tickets}"
    );
    cli(&cluster, "tickets delete town").await?.text()?;
    assert_eq!(cli(&cluster, "tickets").await?.text()?, "There is no ticket.\n");

    fs::write(cluster.path("completions"), alone("completions bash").await?.text()?)?;
    let complete = "source completions; COMP_WORDS=(bazaar players era); COMP_CWORD=2; _bazaar bazaar era players; echo $COMPREPLY";
    assert_eq!(
        output(Command::new("bash").args(["-c", complete]).current_dir(cluster.path(""))).await?.text()?,
        "erase\n"
    );
    Ok(())
}

fn has_file_with(folder: &Path, text: &str) -> Result<bool> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        // A file that goes meanwhile holds nothing.
        let has_it = match path.is_dir() {
            true => has_file_with(&path, text).unwrap_or(false),
            false => String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).contains(text),
        };
        if has_it {
            return Ok(true);
        }
    }
    Ok(false)
}

#[tokio::test]
async fn players_are_managed_and_an_erasure_reaches_every_file_even_of_a_coordinator_that_was_down()
-> Result<()> {
    let cluster = bazaar().sized(3, 1).start().await?;
    let (account, name, secret) = ("zq7account@example.com", "Wx9Character", "vk3diary");
    let join = |account, name| Join::new(&cluster.play_address("a"), account).character(name).enter();
    let (player, _other) = (join(account, name).await?, join("bystander", "Onlooker").await?);
    let id = player.id().to_string();
    // So large a row goes to sled at once, and a small one only to memory.
    let long: String =
        std::iter::once(secret.to_owned()).chain((0..25_000).map(|_| cluster.api.id())).collect();
    cluster.api.set(&id, "name", long).await?;
    assert_eq!(
        cli(&cluster, "players --json").await?.json()?["characters"].as_array().map(Vec::len),
        Some(2)
    );
    for text in [account, "wx9character"] {
        assert!(cli(&cluster, &format!("players find {text}")).await?.text()?.contains(&id));
    }
    assert!(cli(&cluster, &format!("players kick {account}")).await?.text()?.contains(name));
    for _ in 0..2 {
        cli(&cluster, &format!("players ban {account} --for 1h --reason spam --request-id once"))
            .await?
            .text()?;
    }
    assert!(join(account, name).await.is_err_and(|error| error.to_string().contains("spam")));
    assert!(cli(&cluster, "players bans").await?.text()?.contains(account));
    cli(&cluster, &format!("players ban {account} --until 2001-01-01T00:00:00Z"))
        .await?
        .complains_of(&["in the future"])?;
    cli(&cluster, &format!("players unban {account}")).await?.text()?;
    cli(&cluster, &format!("players ban {account} --forever")).await?.text()?;
    assert_eq!(
        cli(&cluster, &format!("players export {account}")).await?.json()?["characters"][0]["name"],
        name
    );

    // An earlier scrub puts the account into a snapshot, into the log's rewritten files and into the working copy.
    cli(&cluster, "players erase nobody --yes").await?.text()?;
    let scrubs = async |name: &str, count| {
        let done = || cluster.log(name).matches("rid of what was erased").count();
        cluster.api.eventually(|| async { (done() >= count).then_some(()).context("not yet") }).await
    };
    for coordinator in cluster.coordinators() {
        scrubs(coordinator, 1).await?;
        assert!(has_file_with(&cluster.path(coordinator).join("store/applied"), secret)?);
        assert!(has_file_with(&cluster.path(coordinator).join("store/snapshot"), account)?);
    }
    cluster.api.set(&id, "gold", 1).await?;
    cli(&cluster, &format!("players erase {account}")).await?.complains_of(&["--yes"])?;
    cluster.kill("3");
    cli(&cluster, &format!("players erase {account} --yes")).await?.text()?;
    scrubs("1", 2).await?;
    scrubs("2", 2).await?;
    cluster.start("3")?;
    for coordinator in cluster.coordinators() {
        let folder = &cluster.path(coordinator);
        let is_clean = || async {
            [account, name, secret].into_iter().try_for_each(|text| {
                ensure!(!has_file_with(folder, text)?, "coordinator {coordinator} has {text}");
                Ok(())
            })
        };
        if *coordinator == "3" {
            cluster.api.eventually(is_clean).await?
        } else {
            is_clean().await?
        }
        assert!(has_file_with(folder, "bystander")?);
    }

    cluster.processes().into_iter().for_each(|name| cluster.kill(name));
    cluster.start_all().await?;
    assert_eq!(cluster.api.audit().await?.entities, 1);
    Ok(())
}

#[tokio::test]
async fn a_backup_is_checked_without_a_cluster_and_gives_one_entity_back() -> Result<()> {
    let cluster = bazaar().sized(1, 1).start().await?;
    let spawned = cli(&cluster, "spawn cart 5 0 5 --set gold=70 --json").await?.json()?;
    let (id, file) = (
        spawned["entity"]["id"].as_str().context("no id")?,
        cluster.path("world.backup").display().to_string(),
    );
    let last_backup = async || {
        anyhow::Ok(
            fetch(&cluster.address("1"), "/metrics")
                .await?
                .contains("marchland_last_backup_timestamp_seconds 1"),
        )
    };
    assert!(!last_backup().await?);
    cli(&cluster, &format!("backup {file}")).await?.text()?;
    assert!(last_backup().await?);

    assert_eq!(
        alone(&format!("backup verify {file} --total gold --json")).await?.json()?["totals"]["gold"],
        "70"
    );
    let inventory = alone(&format!("backup inspect {file} --json")).await?.json()?;
    assert!(
        inventory["game"] == "bazaar"
            && inventory["classes"]["cart"] == 1
            && inventory["made_unix_millis"].is_u64(),
        "{inventory}"
    );
    assert!(alone(&format!("backup inspect {file} --entity {id}")).await?.text()?.contains("70"));
    let (whole, damaged) = (fs::read(&file)?, cluster.path("damaged"));
    let mut flipped = whole.clone();
    flipped[whole.len() - 60] ^= 1;
    for (bytes, cause) in
        [(&whole[..whole.len() - 1], "cut short"), (&flipped, "damaged"), (b"", "not a backup")]
    {
        fs::write(&damaged, bytes)?;
        for check in ["verify", "inspect"] {
            alone(&format!("backup {check} {}", damaged.display())).await?.complains_of(&[cause])?;
        }
    }

    cli(&cluster, &format!("update {id} --set gold=3")).await?.text()?;
    let preview = cli(&cluster, &format!("restore {file} --entity {id}")).await?;
    preview.complains_of(&["exists twice", "--yes"])?;
    assert!(
        preview.stdout.lines().any(|line| line.split_whitespace().eq(["gold", "3", "70"])),
        "{preview:?}"
    );
    assert!(
        cli(&cluster, &format!("restore {file} --entity {id} --yes")).await?.text()?.contains("exists twice")
    );
    assert_eq!(cli(&cluster, "audit --total gold --json").await?.json()?["totals"]["gold"], "70");
    Ok(())
}

#[tokio::test]
async fn a_schedule_keeps_the_newest_backups_of_its_own_cluster_and_deletes_none_while_that_is_down()
-> Result<()> {
    let cluster = bazaar().sized(1, 1).start().await?;
    let folder = cluster.path("backups");
    fs::create_dir(&folder)?;
    let own = cluster.api.status().await?.cluster_id[..8].to_owned();
    let [old, lost_clusters, foreign] =
        [&format!("2001-01-01T000000Z-{own}"), "2001-01-01T000000Z-00000000", "mine"]
            .map(|name| folder.join(format!("marchland-{name}.backup")));
    [&old, &lost_clusters, &foreign].into_iter().try_for_each(|file| fs::write(file, "not ours to read"))?;
    cluster.kill("1");

    let mut command = Command::new(BAZAAR);
    command.arg("backup").arg(&folder).args([
        "--every",
        "1s",
        "--keep",
        "2",
        "--endpoint",
        &cluster.endpoints(),
    ]);
    let mut schedule = Program::start(command, cluster.path("schedule.log"))?;
    schedule.says("trying again").await?;
    assert!(old.exists());
    cli(&cluster, &format!("backup {} --keep 1", folder.display()))
        .await?
        .complains_of(&["another backup"])?;
    cluster.start("1")?;
    // Two backups, the two other files and the lock.
    let has_two = || async {
        ensure!(schedule.log().matches("Saved").count() >= 4 && fs::read_dir(&folder)?.count() == 5);
        Ok(())
    };
    cluster.api.eventually(has_two).await?;
    assert!(foreign.exists() && lost_clusters.exists() && !old.exists());
    Ok(())
}
