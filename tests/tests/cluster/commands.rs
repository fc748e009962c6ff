//! The command line, as people use it.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    process::Command,
};

use anyhow::{Context, Result};
use marchland_tests::process::{Output, Ports, Program, output};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::{BAZAAR, bazaar, ground};

async fn run(line: &str) -> Result<Output> {
    output(Command::new(BAZAAR).args(line.split(' '))).await
}

fn http_status(address: &str, path: &str) -> Result<String> {
    let (mut stream, mut response) = (TcpStream::connect(address)?, String::new());
    write!(stream, "GET {path} HTTP/1.1\r\nhost: test\r\nconnection: close\r\n\r\n")?;
    stream.read_to_string(&mut response)?;
    Ok(response.split(' ').nth(1).context("no status")?.into())
}

#[tokio::test]
async fn each_command_does_what_it_says_with_negative_coordinates_too() -> Result<()> {
    let cluster = bazaar().start().await?;
    let cli = async |line: &str| cluster.cli(&line.split(' ').collect::<Vec<_>>()).await;
    let spawned = cli(
        "spawn cart -257 64 -0.5 --load-radius 1 --set gold=7 --set name=12 --set inventory.wood=3 --json",
    );
    let entity = spawned.await?.json()?["entity"].take();
    let (id, node) = (entity["id"].as_str().context("no id")?, entity["node"].as_str().context("no node")?);
    let shown = cli(&format!("entity {id}")).await?.text()?;
    for part in ["overworld (-257.0, 64.0, -0.5)", "live, in region 2", "\"12\"", "{\"wood\": 3}"] {
        assert!(shown.contains(part), "{shown}");
    }
    let owner = format!("Chunk (-17, -1), of section (-2, -1), is in region 2 on node {node}.\n");
    assert_eq!(cli("owner -257 -0.5").await?.text()?, owner);
    assert!(cli("owner -257 -0.5 --world nether").await?.text()?.contains("cold"));

    let mut watch = Command::new(BAZAAR);
    watch.args(["regions", "--watch", "--endpoint", &cluster.endpoints()]);
    let mut watch = Program::start(watch, cluster.path("watch"))?;
    watch.says("REGION").await?;
    let other = if node == "a" { "b" } else { "a" };
    cli(&format!("cordon {other}")).await?.text()?;
    assert!(cli("status").await?.text()?.contains("cordoned"));
    cli(&format!("move 2 {other}")).await?.complains_of(&["cordoned"])?;
    cli(&format!("uncordon {other}")).await?.text()?;
    assert_eq!(cli(&format!("move 2 {other}")).await?.text()?, format!("Moved region 2 to node {other}.\n"));
    watch.says(&format!("region 2 on node {other}")).await?;

    cluster.kill("1");
    let teleported = cli(&format!("teleport {id} -9000 1 -9000 --world nether")).await?.text()?;
    assert!(
        teleported.lines().any(|line| line.strip_prefix("trace").is_some_and(|id| id.trim().len() == 32))
    );
    watch.says("region 3 on node").await?;
    assert_eq!(
        cli("regions --world nether --json").await?.json()?["regions"].as_array().map(Vec::len),
        Some(1)
    );
    assert_eq!(cli("handoffs").await?.text()?, "No teleport is under way.\n");
    let audit = cli("audit --total gold --json").await?.json()?;
    assert_eq!(
        [&audit["totals"]["gold"], &audit["entities_created"], &audit["entities_deleted"]],
        ["7", "1", "0"]
    );
    cli("spawn cart 0 0 0 --set inventory.owner=18446744073709551557").await?.complains_of(&["64 bits"])?;
    assert!(cli("upgrade").await?.text()?.starts_with("The cluster is finalized at cluster version 2"));
    cli("spawn dragon 0 0 0").await?.complains_of(&["unknown class", "marker"])?;
    cli("regions --world moon").await?.complains_of(&["unknown world"])?;
    assert!(cli("drain c").await?.text()?.contains("To take it away there, stop its container"));
    assert!(cluster.exit_of("c").await?.succeeded);
    Ok(())
}

#[tokio::test]
async fn a_name_is_shown_as_text_and_cannot_steer_the_terminal() -> Result<()> {
    let cluster = bazaar().sized(1, 1).start().await?;
    let shown =
        cluster.cli(&["spawn", "marker", "0", "0", "0", "--set", "name=\u{1b}[2J\nroot"]).await?.text()?;
    assert!(shown.contains(r#""\u{1b}[2J\nroot""#), "{shown}");
    Ok(())
}

#[tokio::test]
async fn what_keeps_a_process_from_starting_gets_one_clear_line() -> Result<()> {
    let (cluster, ports) = (bazaar().sized(1, 1).start().await?, Ports::reserve()?);
    let (taken, free, data) =
        (cluster.address("1"), ports.address(0), cluster.path("1").display().to_string());
    for (line, causes) in [
        (format!("node --name b --coordinators {taken} --listen {taken}"), ["in use", "--listen"]),
        (format!("dev --listen {taken}"), ["in use", "--listen"]),
        (format!("coordinator --id 1 --peers 1={free} --listen {free} --data {data}"), ["in use", "--data"]),
        (
            format!("coordinator --id 2 --peers 1={free} --listen {free} --data {data}"),
            ["--peers", "--id is 2"],
        ),
        (format!("coordinator --id 2 --listen {free} --data {data}"), ["--peers", "--join"]),
        (
            format!("node --name b --coordinators {taken} --listen 0.0.0.0:{}", ports.port(0)),
            ["loopback", "--insecure"],
        ),
        (format!("status --endpoint {free}"), ["cannot reach a coordinator", "--endpoint"]),
        (format!("status --endpoint {}", cluster.address("a")), ["not a coordinator", "--endpoint"]),
    ] {
        let output = run(&line).await?;
        output.complains_of(&causes)?;
        assert_eq!(output.stderr.lines().count(), 1, "{output:?}");
    }

    let mut node = Command::new(BAZAAR);
    node.args(["node", "--name", "b", "--listen", &ports.address(1), "--coordinators", &free]);
    let mut node = Program::start(node, cluster.path("lonely"))?;
    assert!(node.says("cannot reach a coordinator").await?.contains("--coordinators"));
    assert_eq!(
        [http_status(&ports.address(1), "/healthz")?, http_status(&ports.address(1), "/readyz")?],
        ["200", "503"]
    );
    node.signal(nix::sys::signal::SIGTERM)?;
    assert!(node.exit().await?.succeeded);

    let stranger = ["node", "--name", "b", "--listen", &free, "--coordinators", &taken];
    output(Command::new(ground().binary).args(stranger)).await?.complains_of(&["\"bazaar\", not \"ground\""])
}

#[tokio::test]
async fn a_coordinator_is_alive_without_a_quorum_and_ready_only_with_one() -> Result<()> {
    let cluster = bazaar().sized(3, 0).start().await?;
    let (api, address) = (cluster.api.at(0), cluster.address("1"));
    let becomes = async |wanted: ServingStatus, ready: &str| {
        api.eventually(|| async {
            let health = HealthClient::new(api.transport()).check(HealthCheckRequest::default()).await?;
            anyhow::ensure!(
                health.get_ref().status() == wanted && http_status(&address, "/readyz")? == ready
            );
            Ok(())
        })
        .await?;
        assert_eq!(http_status(&address, "/healthz")?, "200");
        anyhow::Ok(())
    };
    becomes(ServingStatus::Serving, "200").await?;
    cluster.kill("2");
    cluster.kill("3");
    becomes(ServingStatus::NotServing, "503").await?;
    let status = cluster.cli(&["status"]).await?.text()?;
    assert!(status.contains("There is no quorum within reach of this coordinator"), "{status}");
    assert!(status.contains("paused only if"), "{status}");
    Ok(())
}

#[tokio::test]
async fn one_config_file_as_people_save_it_serves_both_roles_below_variables_and_flags() -> Result<()> {
    let cluster = bazaar().sized(1, 1).prepare()?;
    let (coordinator, node, file) =
        (cluster.address("1"), cluster.address("a"), cluster.path("marchland.toml"));
    let text = format!(
        "\u{feff}# Ours\nendpoint = \"http://{coordinator}, {coordinator}\"\ncoordinators = [\"{coordinator}\"]\nname = \"file\"\n\n\
         [coordinator]\nid = 1\npeers = \"1 = {coordinator}\"\nlisten = \"{coordinator}\"\nsection_size = 8\ndata = '{}'\n\n\
         [node]\nlisten = \"{node}\"\ninsecure = false",
        cluster.path("1").display()
    );
    fs::write(&file, text.replace('\n', "\r\n"))?;
    let command = |args: &[&str]| {
        let mut command = Command::new(BAZAAR);
        command.args(args).env("MARCHLAND_CONFIG", &file).env("MARCHLAND_PORT", "tcp://10.0.0.1:7400");
        command
    };
    let _coordinator = Program::start(command(&["coordinator"]), cluster.path("1.log"))?;
    for (variable, flags, name) in [
        (None, &[][..], "file"),
        (Some("variable"), &[], "variable"),
        (Some("variable"), &["--name=flag"], "flag"),
    ] {
        let mut node = command(&["node"]);
        node.args(flags).envs(variable.map(|name| ("MARCHLAND_NAME", name)));
        let node = Program::start(node, cluster.path("a.log"))?;
        cluster.ready().await?;
        let status = output(&mut command(&["status", "--json"])).await?.json()?;
        assert_eq!((&status["nodes"][0]["name"], &status["section_size"]), (&name.into(), &8.into()));
        node.signal(nix::sys::signal::SIGTERM)?;
        node.exit().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_mistake_in_a_config_file_is_named_with_its_line_and_key() -> Result<()> {
    let (folder, ports) = (tempfile::tempdir()?, Ports::reserve()?);
    let file = folder.path().join("it.toml");
    let status = format!("status --endpoint {} --config {}", ports.address(0), file.display());
    run(&status).await?.complains_of(&["cannot read the config file", "it.toml"])?;
    for (text, causes) in [
        ("json = true\nlisen = \"a:1\"", ["it.toml:2", "unknown key \"lisen\""]),
        ("[node]\n\npeers = \"1=a:1\"", ["it.toml:3", "unknown key \"peers\""]),
        ("\r\nlisten = \"nowhere\"", ["it.toml:2: \"listen\"", "HOST:PORT"]),
        ("listen = [\"a:1\", \"b:1\"]", ["it.toml:1: \"listen\"", "one value"]),
        ("node-count = 0", ["it.toml:1: \"node-count\"", "1..=26"]),
        ("json = \"perhaps\"", ["it.toml:1: \"json\"", "boolean"]),
        ("id = 1\nlisten = a:1", ["it.toml:2", "\"listen\""]),
    ] {
        fs::write(&file, text)?;
        run(&status).await?.complains_of(&causes)?;
    }
    Ok(())
}

#[tokio::test]
async fn another_endpoint_answers_when_the_first_is_frozen() -> Result<()> {
    let cluster = bazaar().sized(3, 1).start().await?;
    cluster.signal("1", nix::sys::signal::SIGSTOP)?;
    cluster.api.at(1).eventually(|| async { cluster.api.at(1).load(0, 0).await }).await?;
    cluster.cli(&["spawn", "marker", "0", "0", "0", "--timeout", "5s"]).await?.text().map(drop)
}
