//! Traces, as a real Jaeger shows them.

use std::{collections::BTreeMap, fs, net::TcpListener, process::Command};

use anyhow::{Context, Result, ensure};
use marchland_tests::{
    api::Api,
    process::{Ports, Program, output},
    requests::at,
};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{bazaar, grpcurl};

struct Jaeger {
    _program: Program,
    ports: Ports,
    _folder: TempDir,
}

#[derive(Debug)]
struct Span {
    name: String,
    id: String,
    parent: String,
    /// Empty unless it has failed.
    error: String,
    /// Its own, and its process's.
    attributes: BTreeMap<String, String>,
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

impl Jaeger {
    async fn start() -> Result<Self> {
        let (ports, folder) = (Ports::reserve()?, tempfile::tempdir()?);
        let endpoint = |number| json!({ "endpoint": ports.address(number) });
        let config = json!({
            "service": {
                "extensions": ["jaeger_storage", "jaeger_query"],
                "pipelines": { "traces": { "receivers": ["otlp"], "exporters": ["jaeger_storage_exporter"] } },
                "telemetry": { "metrics": { "level": "none" } },
            },
            "extensions": {
                "jaeger_storage": { "backends": { "memory": { "memory": { "max_traces": 10_000 } } } },
                "jaeger_query": { "storage": { "traces": "memory" }, "http": endpoint(1), "grpc": endpoint(2) },
            },
            "receivers": { "otlp": { "protocols": { "grpc": endpoint(0) } } },
            "exporters": { "jaeger_storage_exporter": { "trace_storage": "memory" } },
        });
        fs::write(folder.path().join("config.yaml"), config.to_string())?;
        let mut command = Command::new("jaeger");
        command
            .arg("--config")
            .arg(folder.path().join("config.yaml"))
            .env("OTEL_TRACES_SAMPLER", "always_off");
        let mut program = Program::start(command, folder.path().join("log"))?;
        program.says("Everything is ready").await?;
        Ok(Self { _program: program, ports, _folder: folder })
    }

    /// Waits until the answer to a query has spans of all these names.
    async fn spans(&self, api: &Api, query: &str, names: &[&str]) -> Result<Vec<Span>> {
        let url = format!("http://{}/api/v3/{query}", self.ports.address(1));
        api.eventually(|| async {
            let answer =
                output(Command::new("curl").args(["--silent", "--noproxy", "*", &url])).await?.json()?;
            let mut spans = Vec::new();
            for process in list(&answer["result"]["resourceSpans"]) {
                for span in list(&process["scopeSpans"]).flat_map(|scope| list(&scope["spans"])) {
                    let pair = |it: &Value| {
                        (
                            text(&it["key"]),
                            text(&it["value"]["stringValue"]) + &text(&it["value"]["intValue"]),
                        )
                    };
                    let attributes = list(&process["resource"]["attributes"])
                        .chain(list(&span["attributes"]))
                        .map(pair)
                        .collect();
                    spans.push(Span {
                        name: text(&span["name"]),
                        id: text(&span["spanId"]),
                        parent: text(&span["parentSpanId"]),
                        error: text(&span["status"]["message"]),
                        attributes,
                    });
                }
            }
            ensure!(
                names.iter().all(|name| spans.iter().any(|span| span.name == *name)),
                "{names:?} are not in {answer}"
            );
            Ok(spans)
        })
        .await
    }
}

const TELEPORT: [&str; 3] = ["teleport", "teleport.remove", "teleport.place"];

#[tokio::test]
async fn a_teleport_is_one_trace_across_two_nodes_that_continues_the_callers() -> Result<()> {
    let jaeger = Jaeger::start().await?;
    let collector = format!("http://{}", jaeger.ports.address(0));
    let cluster = bazaar().with("OTEL_EXPORTER_OTLP_ENDPOINT", collector).start().await?;
    let api = &cluster.api;
    let (from, to) = (api.anchor(at(0, 0), "a").await?, api.anchor(at(9000, 0), "b").await?);

    let (trace, caller) = ("4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7");
    let (header, request) = (
        format!("traceparent: 00-{trace}-{caller}-01"),
        json!({ "id": from.id, "destination": { "x": 9000 } }),
    );
    assert_eq!(
        grpcurl::call(&cluster, &[&header], "WorldService/TeleportEntity", request).await?.json()?["traceId"],
        trace
    );
    let spans = jaeger.spans(api, &format!("traces/{trace}"), &TELEPORT).await?;
    let [root, remove, place] =
        TELEPORT.map(|name| spans.iter().find(|span| span.name == name).expect("it was awaited"));
    assert_eq!([&root.parent, &remove.parent, &place.parent], [caller, &root.id, &root.id]);
    let process = |span: &Span| {
        format!("{} {}", span.attributes["service.name"], span.attributes["service.instance.id"])
    };
    let processes = ["marchland-coordinator coordinator-2", "marchland-node node-a", "marchland-node node-b"];
    assert_eq!([root, remove, place].map(process), processes);
    let named = ["entity", "source.region", "source.node", "destination.region", "destination.node"];
    let expected = [&*from.id, &from.region_id.to_string(), "a", &to.region_id.to_string(), "b"];
    assert_eq!(named.map(|name| &root.attributes[&format!("marchland.{name}")]), expected);
    assert!(
        [remove, place]
            .iter()
            .all(|phase| spans.iter().any(|it| it.name == "commit" && it.parent == phase.id))
    );

    // The source dies while the destination is frozen, so the coordinators finish this one.
    api.anchor(at(-9000, 0), "c").await?;
    cluster.signal("c", Signal::SIGSTOP)?;
    let crash = async {
        let pending =
            || async { api.list_handoffs(Default::default()).await?.handoffs.pop().context("no handoff") };
        let trace = api.eventually(pending).await?.trace_id;
        cluster.kill("b");
        cluster.kill("c");
        Ok(trace)
    };
    let (_, trace) = tokio::try_join!(api.teleport(&from.id, at(-9000, 0)), crash)?;
    jaeger.spans(api, &format!("traces/{trace}"), &["teleport", "teleport.place"]).await?;

    cluster.start("b")?;
    api.wait_for_nodes(2).await?;
    api.anchor(at(0, 0), "a").await?;
    // Of these two, one must move to the other's node to merge with it.
    api.anchor(at(96 * 16, 0), "b").await?;
    let bridge = api.load(48, 0).await?;
    api.unload(&bridge).await?;
    let window = "query.start_time_min=2000-01-01T00:00:00Z&query.start_time_max=2200-01-01T00:00:00Z";
    let all = format!("traces?query.service_name=marchland-node&query.num_traces=1000&{window}");
    jaeger.spans(api, &all, &["region.move", "region.merge", "region.split"]).await?;
    cluster.stop(&["a"]).await?;
    jaeger.spans(api, &all, &["node.drain"]).await.map(drop)
}

#[tokio::test]
async fn an_interrupted_teleport_has_one_root_a_span_for_each_attempt_and_the_failover() -> Result<()> {
    let jaeger = Jaeger::start().await?;
    let collector = format!("http://{}", jaeger.ports.address(0));
    for victim in ["b", "a", "1"] {
        let cluster = bazaar()
            .with("OTEL_EXPORTER_OTLP_ENDPOINT", &collector)
            .with("MARCHLAND_LEASE", "30s")
            .start()
            .await?;
        let (api, from) = (cluster.api.at(1), cluster.api.anchor(at(0, 0), "a").await?);
        api.anchor(at(9000, 0), "b").await?;
        // The teleport waits at a destination that is frozen, until the victim has been killed.
        cluster.signal("b", Signal::SIGSTOP)?;
        let crash = async {
            let pending = || async {
                api.list_handoffs(Default::default()).await?.handoffs.pop().context("no handoff")
            };
            let trace = api.eventually(pending).await?.trace_id;
            cluster.kill(victim);
            if victim != "b" {
                api.eventually(|| async {
                    api.status().await?.problems.len().checked_sub(2).context("not yet")
                })
                .await?;
                cluster.signal("b", Signal::SIGCONT)?;
            }
            anyhow::Ok(trace)
        };
        let first = cluster.api.at(0).strict();
        let (answer, trace) = tokio::join!(first.teleport(&from.id, at(9000, 0)), crash);
        assert_eq!(answer.is_err(), victim == "1", "{victim}: {answer:?}");

        let wanted: &[_] = if victim == "1" {
            &["teleport", "teleport.place", "attempt"]
        } else {
            &["teleport", "teleport.place", "attempt", "failover"]
        };
        let spans = jaeger.spans(&api, &format!("traces/{}", trace?), wanted).await?;
        let named = |name: &'static str| spans.iter().filter(move |span| span.name == name);
        let roots: Vec<_> = named("teleport").collect();
        assert!(roots.len() == 1 && roots[0].parent.is_empty(), "{victim}: {spans:#?}");
        assert!(
            ["attempt", "failover", "teleport.place"]
                .into_iter()
                .flat_map(named)
                .all(|span| span.parent == roots[0].id)
        );
        if victim == "1" {
            assert_eq!(roots[0].attributes["marchland.interrupted"], "its coordinator was lost");
        } else {
            assert!(
                named("attempt")
                    .any(|span| span.attributes["marchland.node"] == victim && !span.error.is_empty()),
                "{spans:#?}"
            );
            assert!(named("failover").all(|span| span.attributes["marchland.lost_node"] == victim));
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_collector_that_never_answers_holds_up_no_call_and_no_exit() -> Result<()> {
    let silent = TcpListener::bind("127.0.0.1:0")?;
    // With this limit, a process that waited for its collector would outlast the test's patience.
    let setup = bazaar().with("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", silent.local_addr()?));
    let cluster = setup.with("OTEL_EXPORTER_OTLP_TIMEOUT", 3_600_000).sized(1, 2).start().await?;
    let marker = cluster.api.anchor(at(0, 0), "a").await?;
    for hop in 1..=1500 {
        cluster.api.strict().teleport(&marker.id, at(hop % 2 * 9000, 0)).await?;
    }
    assert_eq!(cluster.api.entity(&marker.id).await?.version, 1501);
    cluster.stop(&cluster.processes()).await
}
