//! Listing, kicking, banning, exporting and erasing players, on both stores.

use anyhow::ensure;
use marchland::client::PlayError;
use marchland_shared::protocol::Method;
use marchland_tests::{
    players::end_of,
    requests::{int, reason},
    sim::Fate,
};

use super::*;

async fn online(cluster: &Cluster) -> Result<Vec<String>> {
    let (mut accounts, mut page_token) = (Vec::new(), String::new());
    loop {
        let page = cluster.api.list_online(v1::ListOnlineRequest { page_size: 1, page_token }).await?;
        accounts.extend(page.characters.into_iter().map(|it| it.account));
        page_token = page.next_page_token;
        if page_token.is_empty() {
            accounts.sort();
            return Ok(accounts);
        }
    }
}

fn ban(cluster: &Cluster, account: &str, length: Option<Duration>) -> v1::BanAccountRequest {
    let until_unix_millis =
        length.map(|length| (cluster.env.wall_clock() + length.as_millis() as u64).cast_signed());
    let ban = v1::Ban { account: account.into(), until_unix_millis, reason: "spam".into() };
    v1::BanAccountRequest { ban: Some(ban), request_id: cluster.api.id() }
}

async fn backup(cluster: &Cluster) -> Result<Vec<v1::BackupPart>> {
    let (mut stream, mut parts) = (cluster.api.create_backup(v1::CreateBackupRequest {}).await?, Vec::new());
    while let Some(response) = stream.message().await? {
        parts.extend(response.part);
    }
    Ok(parts)
}

async fn is_in_a_backup(cluster: &Cluster, text: &[u8]) -> Result<bool> {
    Ok(backup(cluster).await?.iter().any(|part| part.data.windows(text.len()).any(|bytes| bytes == text)))
}

#[test]
fn a_kick_ends_a_stay_with_its_reason_and_the_list_follows_logins_and_logouts() -> Result<()> {
    on_both_stores(Shape::default(), async |cluster| {
        let (mut ada, bob) = (cluster.join("a", "Ada", 2).await?, cluster.join("b", "bob", 2).await?);
        ensure!(online(cluster).await? == ["ada", "bob"]);
        let kick = v1::KickAccountRequest {
            account: "ada".into(),
            reason: "manners".into(),
            request_id: cluster.api.id(),
        };
        ensure!(cluster.api.kick_account(kick.clone()).await?.characters.len() == 1);
        ensure!(matches!(end_of(&mut ada).await, PlayError::Kicked(why) if why == "manners"));
        ensure!(
            text(&cluster.api.entity(&ada.id().to_string()).await?, "name") == "gone",
            "the game was not told"
        );
        ensure!(online(cluster).await? == ["bob"]);

        // A late repeat does not end the next stay.
        let _ada = cluster.join("a", "Ada", 2).await?;
        cluster.api.kick_account(kick).await?;
        bob.log_out().await?;
        ensure!(online(cluster).await? == ["ada"] && cluster.api.audit().await?.problem_count == 0);
        Ok(())
    })
}

#[test]
fn a_ban_kicks_refuses_logins_through_a_crash_and_ends_at_its_time_or_when_it_is_lifted() -> Result<()> {
    on_both_stores(Shape::default(), async |cluster| {
        let (api, mut ada) = (&cluster.api, cluster.join("a", "Ada", 2).await?);
        let for_good = ban(cluster, "bob", None);
        api.ban_account(ban(cluster, "ada", Some(SECOND * 60))).await?;
        api.ban_account(for_good.clone()).await?;
        ensure!(
            matches!(end_of(&mut ada).await, PlayError::Kicked(why) if why.contains("banned until") && why.ends_with(": spam"))
        );
        cluster.processes().into_iter().for_each(|name| cluster.kill(name, SECOND));
        cluster.env.sleep(SECOND * 10).await;
        for account in ["ADA", "bob"] {
            ensure!(
                matches!(cluster.join("b", account, 2).await, Err(PlayError::Refused(why)) if why.contains("banned"))
            );
        }
        ensure!(
            api.list_bans(Default::default()).await?.bans.len() == 2
                && is_in_a_backup(cluster, b"bob").await?
        );

        cluster.env.sleep(SECOND * 60).await;
        ensure!(api.list_bans(Default::default()).await?.bans == Vec::from_iter(for_good.ban.clone()));
        let _ada = cluster.join("b", "Ada", 2).await?;
        api.unban_account(v1::UnbanAccountRequest { account: "bob".into(), request_id: api.id() }).await?;
        let _bob = cluster.join("b", "bob", 2).await?;
        api.ban_account(for_good).await?;
        ensure!(online(cluster).await? == ["ada", "bob"], "a late repeat has banned again");

        // In seconds, by mistake.
        let mut past = ban(cluster, "ada", Some(SECOND));
        past.ban.iter_mut().for_each(|ban| ban.until_unix_millis = ban.until_unix_millis.map(|it| it / 1000));
        ensure!(api.ban_account(past).await.is_err_and(|status| reason(&status) == "MALFORMED"));
        Ok(())
    })
}

#[test]
fn a_ban_holds_at_whichever_step_of_a_login_it_comes() -> Result<()> {
    each(0..24, async |cluster, case| {
        cluster.join("a", "ada", 2).await?.log_out().await?;
        let _slow = cluster.net.impose(|it| match it.method {
            Some(Method::Generations | Method::Find | Method::Attend) => Fate::Delay(MILLISECOND * 30),
            _ => Fate::Pass,
        });
        let banning = async {
            cluster.env.sleep(MILLISECOND * 17 * case as u32).await;
            cluster.api.ban_account(ban(cluster, "ada", None)).await
        };
        let (joined, banned) = tokio::join!(cluster.join("a", "ada", 2), banning);
        banned?;
        if let Ok(mut player) = joined {
            ensure!(matches!(end_of(&mut player).await, PlayError::Kicked(_)));
        }
        ensure!(online(cluster).await?.is_empty());
        Ok(())
    })
}

#[test]
fn an_export_has_the_characters_and_their_letters_and_an_erasure_leaves_none_of_it() -> Result<()> {
    on_both_stores(Shape::default(), async |cluster| {
        let (api, account) = (&cluster.api, "someone@example.com");
        let (player, _other) = (cluster.join("a", account, 2).await?, cluster.join("a", "bob", 2).await?);
        let character = api.set(&player.id().to_string(), "gold", 77).await?;
        player.log_out().await?;
        for _ in 0..3 {
            tell(cluster, &character, word(&"private".repeat(140_000))).await?;
        }
        api.ban_account(ban(cluster, account, None)).await?;

        let (mut all, mut page_token) = (Vec::new(), String::new());
        while all.is_empty() || !page_token.is_empty() {
            let page =
                api.export_account(v1::ExportAccountRequest { account: account.into(), page_token }).await?;
            page_token = page.next_page_token.clone();
            all.push(page);
        }
        let entities: Vec<_> =
            all.iter().flat_map(|page| &page.characters).flat_map(|it| &it.entity).collect();
        ensure!(all[0].ban.is_some() && entities.len() == 1 && int(entities[0], "gold") == 77);
        ensure!(
            all.iter().flat_map(|page| &page.letters).filter(|it| it.json.contains("private")).count() == 3
        );

        ensure!(is_in_a_backup(cluster, account.as_bytes()).await?);
        let erase = v1::EraseAccountRequest { account: account.into(), request_id: api.id() };
        ensure!(api.erase_account(erase.clone()).await?.character_ids == [&*character.id]);
        // A late repeat takes nothing from a player who has started afresh.
        api.ban_account(ban(cluster, account, None)).await?;
        api.erase_account(erase.clone()).await?;
        ensure!(api.list_bans(Default::default()).await?.bans.len() == 1);
        api.erase_account(v1::EraseAccountRequest { request_id: api.id(), ..erase }).await?;
        cluster.env.sleep(SECOND * 10).await;
        ensure!(
            !is_in_a_backup(cluster, account.as_bytes()).await?
                && !is_in_a_backup(cluster, b"private").await?
        );

        // The last that names its id is the outcome of a request, and the files are scrubbed again once that is gone.
        cluster.processes().into_iter().for_each(|name| cluster.kill(name, SECOND));
        cluster.env.sleep(SECOND * 15 * 60).await;
        let id = *character.id.parse::<marchland::EntityId>()?.as_bytes();
        ensure!(!cluster.has_on_a_disk(&id) && !cluster.has_on_a_disk(account.as_bytes()));
        ensure!(cluster.shape.database || cluster.has_on_a_disk(b"bob"));
        ensure!(
            cluster.join("a", account, 2).await?.id().to_string() != character.id
                && api.audit().await?.problem_count == 0
        );
        Ok(())
    })
}

#[test]
fn an_entity_is_put_back_whether_it_has_changed_or_gone_and_a_character_gets_a_new_id() -> Result<()> {
    on_both_stores(Shape::default(), async |cluster| {
        let (api, player) = (&cluster.api, cluster.join("a", "ada", 2).await?);
        let marker = api.spawn(spawn("marker", at(900, 0))).await?;
        let ids = [marker.id, player.id().to_string()];
        for id in &ids {
            api.set(id, "gold", 50).await?;
        }
        let parts = backup(cluster).await?;
        let put_back = async |id: &String, request_id: String| {
            let part = parts.iter().find(|part| {
                marchland_coordinator::entities_in_backup(part)
                    .is_ok_and(|mut all| all.any(|it| it.0.id == *id))
            });
            let request = v1::RestoreEntityRequest { part: part.cloned(), id: id.clone(), request_id };
            api.restore_entity(request).await?.entity.context("no entity")
        };
        for id in &ids {
            let request_id = api.id();
            api.set(id, "gold", 1).await?;
            ensure!(int(&put_back(id, request_id.clone()).await?, "gold") == 50);
            api.set(id, "gold", 2).await?;
            ensure!(int(&put_back(id, request_id).await?, "gold") == 2, "a repeat took effect again");
            api.delete(id).await?;
            let back = put_back(id, api.id()).await?;
            ensure!(int(&back, "gold") == 50 && (back.id == *id) == (back.class_name == "marker"));
            ensure!(put_back(id, api.id()).await?.id == back.id, "it exists twice");
        }
        let returned = cluster.join("b", "ada", 2).await?.id().to_string();
        let report = api.audit().await?;
        ensure!(
            int(&api.entity(&returned).await?, "gold") == 50
                && (report.entities, report.problem_count) == (2, 0)
        );
        Ok(())
    })
}
