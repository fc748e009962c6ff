//! TLS and keys, on every route.

use std::{fs, path::Path, process::Command, sync::Arc};

use anyhow::{Context, Result, ensure};
use axum::http::{Method, Request};
use marchland::client::Join;
use marchland_proto::v1;
use marchland_shared::net::{Connector, tls};
use marchland_tests::process::{Cluster, output};
use prost::Message;
use tonic::{Code, body::Body};
use tower::ServiceExt;

use crate::{BAZAAR, bazaar};

async fn keygen(folder: &Path) -> Result<()> {
    output(Command::new(BAZAAR).arg("keygen").arg(folder)).await?.text().map(drop)
}

async fn secured(keys: &Path) -> Result<Cluster> {
    keygen(keys).await?;
    let files = [
        ("MARCHLAND_TLS_CERT", "member.pem"),
        ("MARCHLAND_TLS_KEY", "member.key"),
        ("MARCHLAND_TLS_CA", "ca.pem"),
        ("MARCHLAND_API_KEYS", "api-keys"),
        ("MARCHLAND_PLAY_TLS_CERT", "member.pem"),
        ("MARCHLAND_PLAY_TLS_KEY", "member.key"),
    ];
    let setup = files
        .into_iter()
        .fold(bazaar(), |setup, (variable, file)| setup.with(variable, keys.join(file).display()));
    let cluster =
        setup.sized(3, 1).with("RUST_LOG", "debug,h2=info").with("MARCHLAND_LOG_FORMAT", "json").prepare()?;
    cluster.processes().into_iter().try_for_each(|name| cluster.start(name))?;
    cluster
        .api
        .eventually(|| cli(&cluster, keys, "write.key", "spawn marker 0 0 0 --request-id first"))
        .await?;
    Ok(cluster)
}

async fn cli(cluster: &Cluster, keys: &Path, key: &str, line: &str) -> Result<String> {
    let flags = [("--tls-ca", "ca.pem"), ("--api-key-file", key)]
        .map(|(flag, file)| format!("{flag}={}", keys.join(file).display()));
    cluster.cli(&line.split(' ').chain(flags.iter().map(String::as_str)).collect::<Vec<_>>()).await?.text()
}

/// Trusts the authority in `ours`, and shows the certificate in `shown`.
fn with_certificate(ours: &Path, shown: &Path) -> Result<Connector> {
    let identity = tls::Identity {
        chain: tls::certificates(&fs::read(shown.join("member.pem"))?)?,
        key: tls::key(&fs::read(shown.join("member.key"))?)?,
    };
    let config: Arc<_> = tls::client(tls::authorities(&fs::read(ours.join("ca.pem"))?)?, Some(&identity))?;
    Ok(Connector::member(tokio::sync::watch::channel(config).1))
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Reached,
    Refused,
    Missing,
    NoConnection,
}

/// A call has no message, so one that gets past the guard changes nothing.
async fn probe(connector: &Connector, address: &str, path: &str, key: Option<&str>) -> Result<Outcome> {
    let mut request = Request::builder().uri(path);
    if path.contains("Service/") || path.starts_with("/grpc.") {
        request = request.method(Method::POST).header("content-type", "application/grpc");
    }
    let request =
        key.iter().fold(request, |request, key| request.header("authorization", format!("Bearer {key}")));
    let Ok(response) = connector
        .lazily(&address.parse().map_err(anyhow::Error::msg)?)?
        .oneshot(request.body(Body::empty())?)
        .await
    else {
        return Ok(Outcome::NoConnection);
    };
    Ok(
        match (
            response.status().as_u16(),
            tonic::Status::from_header_map(response.headers()).map(|it| it.code()),
        ) {
            (401 | 403, _) | (_, Some(Code::Unauthenticated | Code::PermissionDenied)) => Outcome::Refused,
            (404, _) | (_, Some(Code::Unimplemented)) => Outcome::Missing,
            _ => Outcome::Reached,
        },
    )
}

/// Every call in the descriptors, and every other route, with the least of the callers below that may use it.
fn routes() -> Result<Vec<(String, usize)>> {
    const READS: &str = "GetOwner ListRegions WatchRegions GetEntity ListEntities ListTickets ListHandoffs GetThing ListRows ListCharacters ListInstances GetSchema GetStatus ListRegionLoads ListRecentTeleports WatchEvents ListOnline GetAccount ListBans";
    let mut routes = Vec::new();
    for service in prost_types::FileDescriptorSet::decode(v1::FILE_DESCRIPTOR_SET)?
        .file
        .into_iter()
        .flat_map(|file| file.service)
    {
        let least = |call| {
            if READS.split(' ').any(|read| read == call) {
                2
            } else if service.name() == "WorldService"
                || ["KickAccount", "BanAccount", "UnbanAccount"].contains(&call)
            {
                3
            } else {
                4
            }
        };
        routes.extend(
            service.method.iter().map(|call| {
                (format!("/marchland.v1.{}/{}", service.name(), call.name()), least(call.name()))
            }),
        );
    }
    ensure!(routes.len() > 25, "{routes:?}");
    let others = [
        ("/healthz /readyz /grpc.health.v1.Health/Check /grpc.health.v1.Health/Watch", 0),
        (
            "/ /index.html /metrics /api/status /api/loads /api/teleports /api/watch /api/settings /api/entity /api/characters /api/online /api/account /api/bans",
            2,
        ),
        (
            "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo /grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
            2,
        ),
        (
            "/marchland.peer.v1.PeerService/Call /marchland.peer.v1.PeerService/Send /marchland.peer.v1.PeerService/Exchange",
            5,
        ),
    ];
    routes.extend(
        others.into_iter().flat_map(|(paths, least)| paths.split(' ').map(move |path| (path.into(), least))),
    );
    Ok(routes)
}

#[tokio::test]
async fn every_route_refuses_no_key_a_wrong_role_a_foreign_authority_and_a_player() -> Result<()> {
    let (ours, theirs) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let (ours, theirs) = (ours.path(), theirs.path());
    let (cluster, ()) = tokio::try_join!(secured(ours), keygen(theirs))?;
    let key =
        |folder: &Path, name| fs::read_to_string(folder.join(name)).map(|key| Some(key.trim().to_owned()));
    let keys = [
        None,
        key(theirs, "admin.key")?,
        key(ours, "read.key")?,
        key(ours, "write.key")?,
        key(ours, "admin.key")?,
    ];
    let (authority, admin) = (fs::read(ours.join("ca.pem"))?, keys[4].as_deref());
    let (caller, member, foreigner) =
        (Connector::trusting(&authority)?, with_certificate(ours, ours)?, with_certificate(ours, theirs)?);
    let (coordinator, node, play) = (cluster.address("1"), cluster.address("a"), cluster.play_address("a"));

    for (path, least) in routes()? {
        let allowed = |is: bool| if is { Outcome::Reached } else { Outcome::Refused };
        for (rank, key) in keys.iter().map(Option::as_deref).enumerate() {
            assert_eq!(
                probe(&caller, &coordinator, &path, key).await?,
                allowed(rank >= least),
                "{path}, key {rank}"
            );
            assert_eq!(
                probe(&caller, &node, &path, key).await? == Outcome::Refused,
                rank < least,
                "{path}, key {rank}"
            );
        }
        assert_eq!(probe(&member, &coordinator, &path, None).await?, allowed(least % 5 == 0), "{path}");
        for connector in
            [&foreigner, &foreigner.for_control(true), &caller.for_control(true), &Connector::default()]
        {
            assert_eq!(probe(connector, &coordinator, &path, admin).await?, Outcome::NoConnection, "{path}");
        }
        let on_the_play_port =
            if matches!(&*path, "/" | "/index.html") { Outcome::Reached } else { Outcome::Missing };
        assert_eq!(probe(&member, &play, &path, admin).await?, on_the_play_port, "{path}");
    }
    assert_eq!(probe(&caller, &node, "/marchland.play.v1.PlayService/Play", admin).await?, Outcome::Missing);
    Join::new(&play, "ada").secret("hunter2hunter2").tls(&authority).enter().await?.log_out().await?;
    assert!(Join::new(&play, "ada").enter().await.is_err());

    let wrong_ca = cli(&cluster, theirs, "admin.key", "status").await.unwrap_err().to_string();
    assert!(wrong_ca.contains("--tls-ca is the CA") && !wrong_ca.contains("start one"), "{wrong_ca}");

    let logs: String = cluster.processes().into_iter().map(|name| cluster.log(name)).collect();
    assert!(keys.iter().flatten().all(|key| !logs.contains(key)) && !logs.contains("hunter2"));
    let lines = logs.lines().map(serde_json::from_str).collect::<Result<Vec<serde_json::Value>, _>>()?;
    assert!(lines.iter().any(|line| line["reason"] == "PERMISSION_DENIED"
        && line["trace_id"].as_str().is_some_and(|id| id.len() == 32)));
    Ok(())
}

#[tokio::test]
async fn new_certificates_and_keys_take_effect_without_a_restart_and_wrong_ones_do_not() -> Result<()> {
    let (old, new, live) = (tempfile::tempdir()?, tempfile::tempdir()?, tempfile::tempdir()?);
    let (old, new, live) = (old.path(), new.path(), live.path());
    let (cluster, ()) = tokio::try_join!(secured(live), keygen(new))?;
    let copy = |from: &Path, to: &Path, files: &str| {
        files.split(' ').try_for_each(|file| fs::copy(from.join(file), to.join(file)).map(drop))
    };
    copy(live, old, "ca.pem read.key")?;

    copy(new, live, "member.pem")?;
    cluster
        .api
        .eventually(|| async {
            cluster.log("1").contains("keeping the old").then_some(()).context("not yet")
        })
        .await?;
    cli(&cluster, old, "read.key", "regions").await?;

    copy(new, live, "ca.key ca.pem read.key")?;
    keygen(live).await?;
    fs::write(
        live.join("api-keys"),
        format!("\u{feff}# ours\r\nread {}\r\n", fs::read_to_string(new.join("read.key"))?.trim()),
    )?;
    cluster.api.eventually(|| cli(&cluster, new, "read.key", "regions")).await?;
    cluster
        .api
        .eventually(|| async {
            cli(&cluster, old, "read.key", "regions").await.err().context("the old one works")
        })
        .await?;
    cluster.kill("a");
    cluster.start("a")?;
    cluster
        .api
        .eventually(|| async {
            (cluster.log("a").matches("joined the cluster").count() == 2).then_some(()).context("not yet")
        })
        .await
}

#[tokio::test]
async fn another_sites_page_cannot_call_a_cluster_on_loopback() -> Result<()> {
    let cluster = bazaar().sized(1, 0).start().await?;
    let channel = Connector::default().lazily(&cluster.address("1").parse().map_err(anyhow::Error::msg)?)?;
    let request =
        Request::post("/marchland.v1.ClusterService/DrainNode").header("origin", "https://evil.example");
    assert_eq!(channel.oneshot(request.body(Body::empty())?).await?.status(), 403);
    Ok(())
}

#[tokio::test]
async fn a_backup_key_can_only_back_up_and_an_admins_writes_are_logged_by_its_name() -> Result<()> {
    let keys = tempfile::tempdir()?;
    let (keys, cluster) = (keys.path(), secured(keys.path()).await?);
    let (connector, address) = (Connector::trusting(&fs::read(keys.join("ca.pem"))?)?, cluster.address("1"));
    let key = fs::read_to_string(keys.join("backup.key"))?;
    for (path, least) in routes()? {
        let may = least == 0 || path.ends_with("/CreateBackup") || path.ends_with("/ConfirmBackup");
        assert_eq!(
            probe(&connector, &address, &path, Some(key.trim())).await? == Outcome::Reached,
            may,
            "{path}"
        );
    }
    cli(&cluster, keys, "backup.key", &format!("backup {}", cluster.path("backup").display())).await?;

    for line in ["status", "cordon a", "players ban ada\nforged --forever"] {
        cli(&cluster, keys, "admin.key", line).await?;
    }
    cli(&cluster, keys, "admin.key", "drain nowhere").await.err().context("it was drained")?;
    let admins_calls = || async {
        let lines = cluster
            .coordinators()
            .iter()
            .flat_map(|name| cluster.log(name).lines().map(String::from).collect::<Vec<_>>());
        let lines = lines.filter_map(|line| serde_json::from_str::<serde_json::Value>(&line).ok());
        let show = |it: serde_json::Value| {
            ["key", "call", "subject", "outcome"]
                .map(|field| it[field].as_str().unwrap_or_default())
                .join(" ")
        };
        let calls: Vec<_> = lines.filter(|line| line["message"] == "an admin's call").map(show).collect();
        ensure!(calls.len() >= 3, "{calls:?}");
        Ok(calls)
    };
    let mut calls = cluster.api.eventually(admins_calls).await?;
    calls.sort();
    assert_eq!(
        calls,
        [
            r#"first-admin /marchland.v1.ClusterService/CordonNode {"name":"a"} Ok"#,
            r#"first-admin /marchland.v1.ClusterService/DrainNode {"name":"nowhere"} NotFound"#,
            r#"first-admin /marchland.v1.PlayerService/BanAccount {"ban":{"account":"ada\nforged"}} Ok"#,
        ]
    );

    let request = Request::get("/metrics")
        .header("authorization", format!("Bearer {}", fs::read_to_string(keys.join("read.key"))?.trim()));
    let response = connector
        .lazily(&address.parse().map_err(anyhow::Error::msg)?)?
        .oneshot(request.body(Body::empty())?)
        .await?;
    let metrics = String::from_utf8(
        axum::body::to_bytes(axum::body::Body::new(response.into_body()), 1 << 20).await?.into(),
    )?;
    let days_left = |certificate: &str| {
        let name =
            format!("marchland_certificate_expiry_timestamp_seconds{{certificate=\"{certificate}\"}} ");
        let end: u64 = metrics.lines().find_map(|line| line.strip_prefix(&name))?.parse().ok()?;
        Some((end - cluster.api.env.wall_clock() / 1000).div_ceil(86_400))
    };
    assert_eq!(["member", "authority"].map(days_left), [Some(365), Some(3650)]);
    Ok(())
}
