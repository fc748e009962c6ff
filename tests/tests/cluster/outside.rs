//! What stands around a cluster: collectors, load balancers, floods, IPv6, and users' own CAs and aliases.

use std::{
    fs,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    process::Command,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use axum::{Router, body::Bytes, http::HeaderMap};
use marchland::client::Join;
use marchland_proto::v1::world_service_client::WorldServiceClient;
use marchland_shared::{net::tls, system};
use marchland_tests::{
    process::{Cluster, Ports, Program, output},
    requests::{at, teleport},
};
use parking_lot::Mutex;
use tokio::{io::AsyncWriteExt, task::JoinSet};
use tonic::transport::{Identity, Server, ServerTlsConfig, server::TcpIncoming};

use crate::{BAZAAR, bazaar, ground};

async fn keygen(folder: &Path) -> Result<()> {
    output(Command::new(BAZAAR).arg("keygen").arg(folder)).await?.text().map(drop)
}

/// Takes spans over TLS, in either protocol, and keeps each request's path, `x-team` header and body.
struct Collector {
    address: String,
    heard: Arc<Mutex<Vec<String>>>,
    _tasks: JoinSet<()>,
}

impl Collector {
    fn start(keys: &Path) -> Result<Self> {
        let (incoming, heard) =
            (TcpIncoming::bind(([127, 0, 0, 1], 0).into())?, Arc::<Mutex<Vec<_>>>::default());
        let (address, kept, mut tasks) = (incoming.local_addr()?.to_string(), heard.clone(), JoinSet::new());
        let take = async move |uri: axum::http::Uri, headers: HeaderMap, body: Bytes| {
            kept.lock().push(format!(
                "{} {:?} {}",
                uri.path(),
                headers.get("x-team"),
                String::from_utf8_lossy(&body)
            ));
        };
        let identity =
            Identity::from_pem(fs::read(keys.join("member.pem"))?, fs::read(keys.join("member.key"))?);
        let server =
            Server::builder().accept_http1(true).tls_config(ServerTlsConfig::new().identity(identity))?;
        tasks.spawn(
            async move { drop(server.serve_with_incoming(Router::new().fallback(take), incoming).await) },
        );
        Ok(Self { address, heard, _tasks: tasks })
    }
}

#[tokio::test]
async fn spans_reach_a_collector_over_tls_in_either_protocol_with_its_headers_and_the_callers_state_and_no_secret()
-> Result<()> {
    let keys = tempfile::tempdir()?;
    keygen(keys.path()).await?;
    let grpc = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
    for (scheme, protocol, trust, path) in [
        ("https://", "grpc", "SSL_CERT_FILE", grpc),
        ("", "", "OTEL_EXPORTER_OTLP_CERTIFICATE", grpc),
        ("https://", "http/protobuf", "OTEL_EXPORTER_OTLP_CERTIFICATE", "/v1/traces"),
        ("", "http/protobuf", "SSL_CERT_FILE", "/v1/traces"),
    ] {
        let collector = Collector::start(keys.path())?;
        let setup = ground()
            .sized(1, 1)
            .with("OTEL_EXPORTER_OTLP_ENDPOINT", format!("{scheme}{}", collector.address))
            .with("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
            .with("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue%20sky")
            .with(trust, keys.path().join("ca.pem").display());
        let cluster = setup.start().await?;
        let join = || Join::new(&cluster.play_address("a"), "ada");
        ensure!(join().secret("hunter2").enter().await.is_err());
        let id = join().enter().await?.id().to_string();
        cluster.api.set(&id, "name", "a private word".to_owned()).await?;
        let mut request = tonic::Request::new(teleport(&id, at(9000, 0)));
        request
            .metadata_mut()
            .insert("traceparent", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01".parse()?);
        for state in ["shop=7", "edge=eu"] {
            request.metadata_mut().append("tracestate", state.parse()?);
        }
        WorldServiceClient::new(cluster.api.transport()).teleport_entity(request).await?;
        let has_both_ends = || async {
            let heard = collector.heard.lock().join("\n");
            ensure!(
                heard.contains("marchland-coordinator") && heard.contains("teleport.place"),
                "{protocol}: {heard}"
            );
            Ok(heard)
        };
        let heard = cluster.api.eventually(has_both_ends).await?;
        assert!(heard.starts_with(&format!("{path} Some(\"blue sky\")")), "{heard}");
        // A span's state comes shortly before its name.
        let mut after_states = heard.split("shop=7,edge=eu").skip(1);
        assert!(
            after_states.any(|it| it.chars().take(32).collect::<String>().contains("teleport.place")),
            "{heard}"
        );
        assert!(!heard.contains("hunter2") && !heard.contains("a private word"));
    }
    Ok(())
}

#[tokio::test]
async fn a_collector_that_is_wrong_or_away_stops_no_server_and_is_logged_once() -> Result<()> {
    let ports = Ports::reserve()?;
    for (endpoint, protocol, warning) in [
        ("http://not a host".into(), "grpc", "no traces are exported"),
        (ports.address(0), "carrier pigeon", "use grpc or http/protobuf"),
        (format!("http://{}", ports.address(0)), "grpc", "spans are being dropped"),
        (format!("http://{}", ports.address(0)), "http/protobuf", "spans are being dropped"),
    ] {
        let setup = bazaar()
            .sized(1, 1)
            .with("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
            .with("OTEL_EXPORTER_OTLP_PROTOCOL", protocol);
        let cluster = setup.with("OTEL_BSP_SCHEDULE_DELAY", 10).start().await?;
        let (api, marker) = (&cluster.api, cluster.api.anchor(at(0, 0), "a").await?);
        let warnings = || async {
            for x in [9000, 0].repeat(10) {
                api.teleport(&marker.id, at(x, 0)).await?;
            }
            Some(cluster.log("1").matches(warning).count()).filter(|count| *count > 0).context("no warning")
        };
        api.eventually(warnings).await?;
        assert_eq!(warnings().await?, 1);
    }
    Ok(())
}

/// A load balancer for one client's address. Returns where it listens.
async fn balancer(tasks: &mut JoinSet<Result<()>>, cluster: &Cluster, client: &str) -> Result<String> {
    let (listener, node) = (tokio::net::TcpListener::bind("127.0.0.1:0").await?, cluster.play_address("a"));
    let (address, header) =
        (listener.local_addr()?.to_string(), format!("PROXY TCP4 {client} 10.0.0.1 1 1\r\n"));
    tasks.spawn(async move {
        let mut relays = JoinSet::new();
        loop {
            let (mut near, mut far) =
                (listener.accept().await?.0, tokio::net::TcpStream::connect(&node).await?);
            far.write_all(header.as_bytes()).await?;
            relays.spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
        }
    });
    Ok(address)
}

/// The start of the answer to a request for the page, after `header`.
fn page(address: &str, header: &str) -> Result<(TcpStream, String)> {
    let (mut stream, mut answer) = (TcpStream::connect(address)?, String::new());
    stream.write_all(format!("{header}GET /marchland.js HTTP/1.1\r\nhost: localhost\r\n\r\n").as_bytes())?;
    let _ = (&stream).take(12).read_to_string(&mut answer);
    Ok((stream, answer))
}

#[tokio::test]
async fn behind_a_trusted_load_balancer_each_player_has_its_own_address_and_its_own_limits() -> Result<()> {
    let cluster =
        ground().sized(1, 1).with("MARCHLAND_PLAY_PROXIES", "10.9.9.9, 127.0.0.0/8").start().await?;
    let mut tasks = JoinSet::new();
    let guesser = balancer(&mut tasks, &cluster, "192.0.2.1").await?;
    for guess in 0..20 {
        ensure!(Join::new(&guesser, &format!("victim {guess}")).secret("guess").enter().await.is_err());
    }
    assert!(
        Join::new(&guesser, "eve")
            .enter()
            .await
            .is_err_and(|error| error.to_string().contains("too many logins"))
    );
    Join::new(&balancer(&mut tasks, &cluster, "192.0.2.2").await?, "ada").enter().await?;

    let (node, from) = (cluster.play_address("a"), |client: &str| format!("PROXY TCP6 {client} ::1 1 1\r\n"));
    assert_eq!(page(&node, "")?.1, "");
    let flood: Vec<_> =
        (0..300).map(|host| page(&node, &from(&format!("2001:db8::{host}")))).collect::<Result<_>>()?;
    assert_eq!(flood.iter().filter(|(_, answer)| answer == "HTTP/1.1 200").count(), 256);
    assert_eq!(page(&node, &from("2001:db8:0:1::1"))?.1, "HTTP/1.1 200");

    let wary = bazaar().sized(1, 1).with("MARCHLAND_PLAY_PROXIES", "10.9.9.9").start().await?;
    assert_eq!(page(&wary.play_address("a"), &from("::1"))?.1, "HTTP/1.1 400");
    assert_eq!(page(&wary.play_address("a"), "")?.1, "HTTP/1.1 200");
    Ok(())
}

#[tokio::test]
async fn a_packaged_games_origin_may_be_listed() -> Result<()> {
    let listed = ["capacitor://localhost", "tauri://localhost", "null"];
    let cluster = bazaar().sized(1, 1).with("MARCHLAND_PLAY_ORIGINS", listed.join(", ")).start().await?;
    for origin in listed.into_iter().chain(["tauri://elsewhere"]) {
        let (mut stream, mut answer) = (TcpStream::connect(cluster.play_address("a"))?, String::new());
        write!(stream, "GET / HTTP/1.1\r\nhost: localhost\r\norigin: {origin}\r\n\r\n")?;
        stream.take(12).read_to_string(&mut answer)?;
        assert_eq!(answer == "HTTP/1.1 200", listed.contains(&origin), "{origin}: {answer}");
    }
    Ok(())
}

/// The nanoseconds that a process's thread of this name has run, by Linux's count.
fn thread_time(pid: u32, name: &str) -> Result<u64> {
    let mut threads = fs::read_dir(format!("/proc/{pid}/task"))?.flatten().map(|thread| thread.path());
    let thread =
        threads.find(|thread| fs::read_to_string(thread.join("comm")).is_ok_and(|it| it.trim() == name));
    Ok(fs::read_to_string(thread.context("no such thread")?.join("schedstat"))?
        .split(' ')
        .next()
        .unwrap_or_default()
        .parse()?)
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads Linux's /proc")]
async fn a_server_probes_itself_over_tls_and_handshakes_stay_off_its_control_thread() -> Result<()> {
    let (keys, cluster) = (tempfile::tempdir()?, bazaar().sized(1, 1).prepare()?);
    output(Command::new(BAZAAR).args(["keygen", "--hosts", "elsewhere"]).arg(keys.path())).await?.text()?;
    let secured = |mut command: Command| {
        let files = [
            ("TLS_CERT", "member.pem"),
            ("TLS_KEY", "member.key"),
            ("TLS_CA", "ca.pem"),
            ("API_KEYS", "api-keys"),
        ];
        command.envs(files.map(|(name, file)| (format!("MARCHLAND_{name}"), keys.path().join(file))));
        command
    };
    let probe = async || {
        output(secured(Command::new(BAZAAR)).args(["probe", "--listen", &cluster.address("a")])).await
    };
    probe().await?.complains_of(&["cannot reach"])?;
    cluster.start_with("a", secured(cluster.command("a")))?;
    cluster.api.eventually(|| async { probe().await?.complains_of(&["is not ready"]) }).await?;
    cluster.start_with("1", secured(cluster.command("1")))?;
    cluster.api.eventually(|| async { probe().await?.text() }).await?;

    // A stranger's connections, which claim to be for leases.
    let config = tls::client(tls::authorities(&fs::read(keys.path().join("ca.pem"))?)?, None)?;
    let stranger =
        marchland_shared::net::Connector::member(tokio::sync::watch::channel(config).1).for_control(true);
    let address = cluster.address("a").parse().map_err(anyhow::Error::msg)?;
    let times =
        || anyhow::Ok([thread_time(cluster.pid("a"), "control")?, thread_time(cluster.pid("a"), "door")?]);
    let before = times()?;
    for _ in 0..20 {
        futures::future::join_all((0..50).map(|_| stranger.connect(&address))).await;
    }
    let after = times()?;
    assert!(after[0] - before[0] < after[1] - before[1], "from {before:?} to {after:?}");
    Ok(())
}

#[tokio::test]
async fn keygen_refuses_a_ca_that_its_certificate_would_not_chain_to() -> Result<()> {
    let keys = tempfile::tempdir()?;
    let (key, mut own) = (rcgen::KeyPair::generate()?, rcgen::CertificateParams::default());
    own.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    fs::write(keys.path().join("ca.key"), key.serialize_pem())?;
    fs::write(keys.path().join("ca.pem"), own.self_signed(&key)?.pem())?;
    fs::write(keys.path().join("member.pem"), "theirs")?;
    output(Command::new(BAZAAR).arg("keygen").arg(keys.path()))
        .await?
        .complains_of(&["would not chain", "own tools"])?;
    assert_eq!(fs::read_to_string(keys.path().join("member.pem"))?, "theirs");
    Ok(())
}

#[tokio::test]
async fn a_cluster_runs_on_ipv6_and_connection_flags_may_come_before_the_command() -> Result<()> {
    let (ports, folder) = (Ports::reserve()?, tempfile::tempdir()?);
    drop(TcpListener::bind("[::1]:0").context("this machine has no IPv6 on loopback")?);
    let [api, play] = [0, 3].map(|number| format!("[::1]:{}", ports.port(number)));
    let mut dev = Command::new(BAZAAR);
    dev.args(["dev", "--coordinator-count", "1", "--node-count", "2", "--bots", "0", "--listen", &api]);
    let mut dev = Program::start(dev, folder.path().join("log"))?;
    dev.says("is ready").await?;
    let player = system::env()
        .timeout(Duration::from_secs(60), Join::new(&play, "ada").enter())
        .await
        .context("no login")??;

    let with_alias = async |line: &str| {
        output(
            Command::new(BAZAAR).args(["--endpoint", &api, "--json", "--timeout=20s"]).args(line.split(' ')),
        )
        .await
    };
    let moved = with_alias(&format!("teleport {} 9000 64 -9000 --json", player.id())).await?.json()?;
    assert_eq!(moved["entity"]["location"]["z"], -9000.0);
    assert_eq!(with_alias("players find ada").await?.json()?["characters"][0]["online"], true);
    assert_eq!(with_alias("health").await?.json()?["healthy"], true);
    dev.end_with(nix::sys::signal::SIGTERM);
    Ok(())
}
