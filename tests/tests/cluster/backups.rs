//! Backups, and the promise that stored data opens in every later version.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use marchland_proto::v1;
use marchland_tests::{
    api::Api,
    process::output,
    requests::{self, essence},
    workload::{Mix, Workload},
};

use crate::{bazaar, ground};

#[tokio::test]
async fn a_backup_taken_under_load_is_one_cut_and_the_way_out_of_a_lost_quorum() -> Result<()> {
    let old = ground().start().await?;
    let (file, broken) =
        (old.path("world.backup").display().to_string(), old.path("broken").display().to_string());
    // Enough for many parts, which the traders' gold changes between.
    let mix = Mix { traders: 40, keepers: 8, rest: 10, section: 256 };
    let workload = Workload::prepare(old.api.clone(), mix).await?;
    futures::future::try_join_all(
        (0..1500).map(|n| old.api.spawn(requests::spawn("bomb", requests::at(90_000, n)))),
    )
    .await?;
    workload.endure(async { old.cli(&["backup", &file]).await?.text().map(drop) }).await?;
    old.cli(&["restore", &file]).await?.complains_of(&["holds data already"])?;
    old.processes().into_iter().for_each(|name| old.kill(name));

    let resized = ground().sized(1, 0).with("MARCHLAND_SECTION_SIZE", 8).start().await?;
    resized.cli(&["restore", &file]).await?.complains_of(&["--section-size 16"])?;
    let other_game = bazaar().sized(1, 1).start().await?;
    other_game.cli(&["restore", &file]).await?.complains_of(&["\"ground\", not \"bazaar\""])?;

    let (new, sound) = (ground().start().await?, fs::read(&file)?);
    let mut altered = sound.clone();
    altered[sound.len() - 100] ^= 1;
    for (bytes, cause) in
        [(&sound[..sound.len() - 1], "cut short"), (&altered, "altered"), (b"hello", "not a backup")]
    {
        fs::write(&broken, bytes)?;
        new.cli(&["restore", &broken]).await?.complains_of(&[cause])?;
        assert_eq!(new.api.audit().await?.entities, 0);
    }
    new.cli(&["restore", &file]).await?.text()?;
    let report = new.api.audit().await?;
    assert_eq!((report.totals["gold"], report.problem_count), (4000, 0));
    let restored = new.api.entities("trader").await?;
    assert_eq!((restored.len(), new.api.entities("bomb").await?.len()), (40, 1500));
    new.api
        .eventually(|| async {
            let now = new.api.entities("trader").await?;
            ensure!(now.values().all(|it| it.version > restored[&it.id].version), "some do not tick");
            Ok(())
        })
        .await
}

#[tokio::test]
async fn one_whole_disk_gives_a_backup_with_no_quorum_and_pipes_carry_backups() -> Result<()> {
    let (old, new) = (bazaar().sized(3, 1).start().await?, bazaar().sized(1, 1).start().await?);
    let (marker, leader) = (old.api.anchor(requests::at(0, 0), "a").await?, old.leaders().await?[1]);
    let marker = old.api.set(&marker.id, "gold", 7).await?;
    let shell = async |script: String| {
        let mut command = Command::new("sh");
        command.args(["-c", &script]).current_dir(old.path("")).env("M", old.setup.binary);
        output(command.env("MARCHLAND_ENDPOINT", new.endpoints())).await
    };
    shell(format!("$M backup - --from-data {leader}")).await?.complains_of(&["in use"])?;
    old.processes().into_iter().for_each(|name| old.kill(name));
    shell("$M backup - --from-data .".into()).await?.complains_of(&["not a coordinator's data"])?;

    let salvaged = shell(format!("$M backup - --from-data {leader} | $M restore /dev/stdin")).await?;
    assert!(
        salvaged.succeeded && salvaged.stderr.contains("committed without it is missing"),
        "{salvaged:?}"
    );
    assert_eq!(essence(new.api.entity(&marker.id).await?), essence(marker));
    shell("$M backup - | $M restore -".into()).await?.complains_of(&["holds data already"])?;
    assert!(!old.path("-").exists());
    Ok(())
}

fn fixtures() -> Result<Vec<PathBuf>> {
    let folders = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures"))?;
    let mut folders = folders.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    folders.retain(|path| path.is_dir());
    ensure!(!folders.is_empty(), "no fixtures");
    Ok(folders)
}

/// Later versions of the game may add attributes, and must keep the rest.
async fn holds_the_fixture(api: &Api, fixture: &Path) -> Result<()> {
    let expected: v1::ListEntitiesResponse =
        serde_json::from_slice(&fs::read(fixture.join("entities.json"))?)?;
    let mut found: BTreeMap<_, _> = api.entities("").await?;
    for entity in expected.entities {
        let mut stored = found.remove(&entity.id).with_context(|| format!("{entity:?} is lost"))?;
        stored.attributes.retain(|name, _| entity.attributes.contains_key(name));
        assert_eq!(essence(stored), essence(entity.clone()));
        assert_eq!(api.set(&entity.id, "gold", 0).await?.version, entity.version + 1);
    }
    assert_eq!((found.len(), api.audit().await?.problem_count), (0, 0));
    // Format 1 has no events.
    let events = fs::read_to_string(fixture.join("events.jsonl")).unwrap_or_default();
    assert_eq!(
        api.events(None, &[]).await?,
        events.lines().map(serde_json::from_str).collect::<Result<Vec<_>, _>>()?
    );
    let mut tickets: v1::ListTicketsResponse =
        serde_json::from_slice(&fs::read(fixture.join("tickets.json"))?)?;
    // A ticket that was stored with no level ticks.
    tickets
        .tickets
        .iter_mut()
        .for_each(|ticket| ticket.level = ticket.level.max(v1::TicketLevel::Ticking.into()));
    assert_eq!(api.list_tickets(Default::default()).await?, tickets);
    let corner = tickets.tickets[0].max;
    api.eventually(|| async {
        api.get_owner(v1::GetOwnerRequest { chunk: corner, ..Default::default() })
            .await?
            .region
            .context("cold")
    })
    .await?;
    Ok(())
}

#[tokio::test]
async fn the_data_directory_of_every_released_format_opens_whole() -> Result<()> {
    for fixture in fixtures()? {
        let cluster = bazaar().sized(1, 1).prepare()?;
        output(Command::new("cp").arg("-R").arg(fixture.join("data")).arg(cluster.path("1")))
            .await?
            .text()?;
        cluster.start_all().await?;
        holds_the_fixture(&cluster.api, &fixture).await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_backup_of_every_released_format_restores_whole() -> Result<()> {
    for fixture in fixtures()? {
        let cluster = bazaar().sized(1, 1).prepare()?;
        cluster.start("1")?;
        cluster.api.wait_for_nodes(0).await?;
        cluster.cli(&["restore", &fixture.join("world.backup").display().to_string()]).await?.text()?;
        cluster.start("a")?;
        holds_the_fixture(&cluster.api, &fixture).await?;
    }
    Ok(())
}
