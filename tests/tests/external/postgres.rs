//! A world in a real PostgreSQL. [`crate::faults`] has its failovers.

use std::{fs, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use marchland_proto::v1::{self, send_message_request::To};
use marchland_tests::{
    ground::{Input, Msg},
    process::{Cluster, PASSWORD, Postgres, output},
    requests::{at, attribute, int, reason, spawn, update},
};

use crate::ground;

async fn emit(cluster: &Cluster, id: &str, text: &str) -> Result<u64> {
    cluster.api.send(To::EntityId(id.into()), Msg::Do(Input::Emit("sale".into(), text.into()))).await?;
    Ok(cluster.api.events(None, &[]).await?.pop().context("no event")?.offset)
}

#[tokio::test]
async fn a_wrong_setting_password_url_or_store_is_refused_at_the_start_by_name() -> Result<()> {
    let database = Postgres::start("127.0.0.1").await?;
    let cluster = database.store_of(ground().sized(1, 1), "postgres").prepare()?;
    let start = async |flags: &[&str]| output(cluster.command("1").args(flags)).await;
    for (name, value) in [("fsync", "off"), ("synchronous_commit", "off"), ("synchronous_commit", "local")] {
        database.set(name, value).await?;
        start(&[]).await?.complains_of(&[&format!("`{name}` is `{value}`")])?;
        database.set(name, "on").await?;
    }
    let wrong = cluster.path("wrong");
    fs::write(&wrong, "wrong")?;
    start(&["--store-password-file", &wrong.to_string_lossy()])
        .await?
        .complains_of(&["password authentication"])?;
    for (url, cause) in [
        (&*database.url("absent"), "\"absent\" does not exist"),
        (&format!("{}?sslmode=require", database.url("postgres")), "--store-ca"),
        ("postgres://me:hunter2@localhost/world", "--store-password-file"),
        ("postgres://me@db.invalid/world", "--store-ca"),
        ("mysql://me@localhost/world", "postgres://"),
    ] {
        let refusal = start(&["--store", url]).await?;
        refusal.complains_of(&[cause])?;
        ensure!(!refusal.stderr.contains("hunter2"));
    }

    // As an editor on Windows saves it.
    fs::write(database.path("password"), format!("\u{feff}{PASSWORD}\r\n"))?;
    cluster.start_all().await?;
    cluster.api.anchor(at(0, 0), "a").await?;
    ensure!(cluster.cli(&["status"]).await?.text()?.contains("The world is in a database."));
    cluster.stop(&["a", "1"]).await?;
    output(cluster.command("1").env_remove("MARCHLAND_STORE"))
        .await?
        .complains_of(&["pass the same --store"])?;
    let (file, data) = (cluster.path("backup"), cluster.path("1"));
    cluster
        .cli(&["backup", &file.to_string_lossy(), "--from-data", &data.to_string_lossy()])
        .await?
        .complains_of(&["--from-store"])?;

    let rival = database.store_of(ground().sized(1, 1), "postgres").prepare()?;
    output(&mut rival.command("1")).await?.complains_of(&["another cluster"])?;
    let embedded = ground().sized(1, 1).start().await?;
    embedded.stop(&["a", "1"]).await?;
    let mut command = embedded.command("1");
    command
        .args(["--store", &database.url("postgres"), "--store-password-file"])
        .arg(database.path("password"));
    output(&mut command).await?.complains_of(&["leave out --store"])?;
    database.sql(&["UPDATE marchland_head SET format = 2"]).await?;
    start(&[]).await?.complains_of(&["format 2", "upgrade"])
}

#[tokio::test]
async fn over_tls_only_a_server_of_the_given_authority_is_trusted() -> Result<()> {
    let database = Postgres::start("127.0.0.1").await?;
    for keys in ["keys", "other"] {
        output(Command::new(ground().binary).arg("keygen").arg(database.path(keys))).await?.text()?;
    }
    for (from, to) in [("keys/member.pem", "0/server.crt"), ("keys/member.key", "0/server.key")] {
        fs::copy(database.path(from), database.path(to))?;
        database.give_away(&database.path(to))?;
    }
    fs::write(database.path("0/pg_hba.conf"), "local all all trust\nhostssl all all all scram-sha-256\n")?;
    database.set("ssl", "on").await?;
    let setup = || database.store_of(ground().sized(1, 1), "postgres");
    output(&mut setup().prepare()?.command("1")).await?.complains_of(&["no encryption"])?;
    let trusting =
        |keys: &str| setup().with("MARCHLAND_STORE_CA", database.path(keys).join("ca.pem").display());
    output(&mut trusting("other").prepare()?.command("1"))
        .await?
        .complains_of(&["certificate", "--store-ca"])?;
    trusting("keys").start().await?.api.anchor(at(0, 0), "a").await.map(drop)
}

#[tokio::test]
async fn a_backup_of_either_store_restores_into_the_other_with_its_events() -> Result<()> {
    let (database, first) = (Postgres::start("127.0.0.1").await?, ground().sized(1, 1).start().await?);
    let pal = first.api.spawn(spawn("penpal", at(0, 0))).await?;
    for n in 0..12 {
        let attributes = attribute("name", "x".repeat(n * 80_000));
        first
            .api
            .spawn(v1::SpawnEntityRequest { attributes, ..spawn("cart", at(n as i32 * 900, 0)) })
            .await?;
    }
    let (file, mut offsets) = (first.path("world").display().to_string(), Vec::new());
    let world = async |cluster: &Cluster| {
        let entities = cluster.api.entities("").await?.into_values().map(marchland_tests::requests::essence);
        anyhow::Ok((entities.collect::<Vec<_>>(), cluster.api.events(None, &[]).await?))
    };
    let second = database.store_of(ground().sized(3, 1), "postgres").start().await?;
    for (from, to) in [(&first, &second), (&second, &ground().sized(1, 1).start().await?)] {
        offsets.push(emit(from, &pal.id, "saved").await?);
        let saved = world(from).await?;
        from.cli(&["backup", &file]).await?.text()?;
        let undone = emit(from, &pal.id, "undone").await?.to_string();
        to.cli(&["restore", &file]).await?.text()?;
        ensure!(world(to).await? == saved && to.api.audit().await?.problem_count == 0);
        emit(to, &pal.id, "later").await?;
        to.cli(&["events", "--after", &undone]).await?.complains_of(&["restored"])?;
        let shown = to.cli(&["events", "--after", &offsets[0].to_string()]).await?.text()?;
        ensure!(shown.lines().count() == 2 * offsets.len() - 1 && shown.ends_with("\"later\"\n"), "{shown}");
    }
    Ok(())
}

#[tokio::test]
async fn a_commit_whose_wait_for_the_standby_is_cancelled_is_neither_acknowledged_nor_shown() -> Result<()> {
    let mut database = Postgres::start("127.0.0.1").await?;
    database.add_standby().await?;
    database.set("client_min_messages", "error").await?;
    let cluster = database.store_of(ground().sized(1, 1), "postgres").start().await?;
    let (api, marker) = (cluster.api.strict(), cluster.api.anchor(at(0, 0), "a").await?);
    database.kill(1);
    let cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    let cancel_every_wait = async {
        loop {
            database.sql(&[cancel]).await?;
        }
    };
    let calls = async {
        let write = api.update_entity(update(&marker.id, "gold", 1)).await.map(drop);
        [write, api.get_entity(v1::GetEntityRequest { id: marker.id.clone() }).await.map(drop)]
    };
    tokio::select! {
        failed = cancel_every_wait => return failed,
        answers = calls => ensure!(answers.iter().all(|it| it.as_ref().is_err_and(|why| reason(why) == "DATABASE_DOWN")), "{answers:?}"),
    }
    ensure!(cluster.log("1").contains("canceling wait for synchronous replication"));
    database.run(1).await?;
    ensure!(int(&cluster.api.set(&marker.id, "gold", 2).await?, "gold") == 2);
    Ok(())
}

#[tokio::test]
async fn a_database_that_has_gone_back_in_time_pauses_the_world_and_can_be_salvaged() -> Result<()> {
    let mut database = Postgres::start("127.0.0.1").await?;
    let cluster = database.store_of(ground().sized(3, 1), "postgres").start().await?;
    let (api, marker) = (&cluster.api, cluster.api.anchor(at(0, 0), "a").await?);
    api.set(&marker.id, "gold", 1).await?;
    let copy = database.copy().await?;
    api.set(&marker.id, "gold", 2).await?;
    database.kill(0);
    database.run(copy).await?;
    database.promote().await?;
    for one in api.each() {
        one.eventually(|| async {
            ensure!(one.status().await?.database.is_some_and(|it| it.trouble.contains("gone back in time")));
            Ok(())
        })
        .await?;
    }
    let read = api.env.timeout(Duration::from_secs(20), cluster.cli(&["entity", &marker.id])).await;
    read.context("no answer")??.complains_of(&["gone back in time", "--from-store"])?;

    let (file, password) =
        (cluster.path("world").display().to_string(), database.path("password").display().to_string());
    cluster
        .cli(&[
            "backup",
            &file,
            "--from-store",
            &database.url("postgres"),
            "--store-password-file",
            &password,
        ])
        .await?
        .text()?;
    database.sql(&["CREATE DATABASE anew"]).await?;
    let anew = database.store_of(ground().sized(1, 1), "anew").start().await?;
    anew.cli(&["restore", &file]).await?.text()?;
    ensure!(int(&anew.api.entity(&marker.id).await?, "gold") == 1);
    ensure!(int(&anew.api.set(&marker.id, "gold", 3).await?, "gold") == 3);
    Ok(())
}
