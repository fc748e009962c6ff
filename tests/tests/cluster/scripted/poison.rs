//! A hook that panics costs one letter, task or entity, and its region goes on.

use marchland_tests::requests::attribute;

use super::*;

const HERE: Location = Location::new("overworld", 16.0, 64.0, 16.0);

/// On how many nodes a region has restarted, and on how many a hook has been undone.
fn crashes_and_panics(cluster: &Cluster) -> [usize; 2] {
    ["region_crashes", "hook_panics"].map(|name| {
        let has = |node: &&&str| metric(cluster, node, &format!("{name}_total")) != Some(0);
        cluster.nodes().iter().filter(has).count()
    })
}

#[test]
fn a_letter_or_a_task_that_panics_is_set_aside_alone_wherever_it_is_from_and_for() -> Result<()> {
    each(0..16, async |cluster, case| {
        // The last four are the cases of an entity again, with a hook that cannot be undone.
        let (does, case) =
            if case < 12 { ("unwind", case) } else { ("overflow", [0, 1, 6, 7][case as usize - 12]) };
        let (api, (file, fuse)) = (&cluster.api, fuse(does)?);
        let (pal, bystander) =
            (live(cluster, "penpal", 16, "a").await?, live(cluster, "clock", 20, "a").await?);
        let sender = if case < 6 { live(cluster, "marker", 2000, "b").await? } else { bystander.clone() };
        let (id, ticks) = (pal.id.parse()?, case as u32 % 2 * 5);
        let count = || Msg::Letter("after".into(), 1);
        let (target, next, counter): (&dyn Fn() -> Target, _, _) = match case / 2 % 3 {
            0 => (&|| Target::Entity(id), count(), To::EntityId(pal.id.clone())),
            1 => (&|| Target::Place(HERE), Msg::Forward(id, "after".into(), 1), To::EntityId(pal.id.clone())),
            _ => (&|| Target::Global, count(), To::Global(true)),
        };
        tell(cluster, &sender, Msg::Pass(vec![(target(), ticks, Msg::Fuse(fuse)), (target(), ticks, next)]))
            .await?;
        cluster.env.sleep(SECOND * 10).await;

        assert_eq!(letters(cluster).await?, ["SetAside Message Fuse"]);
        assert_eq!(api.send(counter, Msg::Heard("after".into())).await?, "1");
        assert_eq!(heard(cluster, &pal, "fuse").await?, 0, "half of the hook's work was kept");
        assert_eq!(crashes_and_panics(cluster), if does == "unwind" { [0, 1] } else { [1, 0] });
        assert!(ticks_in(cluster, &bystander, SECOND).await >= 19);
        assert_eq!(metric(cluster, "1", "letters{state=\"set_aside\"}"), Some(1));

        // It is set aside again until the fault is mended.
        for left in [1, 0] {
            let letter = api.letters().await?.remove(0);
            assert!(letter.reason.contains("panicked"), "{letter:?}");
            std::fs::write(&file, ["", does][left])?;
            api.retry_letter(v1::RetryLetterRequest { id: letter.id, request_id: api.id() }).await?;
            cluster.env.sleep(SECOND * 10).await;
            assert_eq!(letters(cluster).await?.len(), left);
        }
        assert_eq!(heard(cluster, &pal, "fuse").await?, i64::from(case / 2 % 3 == 0));
        Ok(())
    })
}

#[test]
fn a_caller_whose_message_panics_gets_an_error_and_a_repeat_does_not_run_it_again() -> Result<()> {
    each(0..4, async |cluster, case| {
        let (api, (_file, fuse)) = (&cluster.api, fuse(if case < 3 { "unwind" } else { "overflow" })?);
        let pal = live(cluster, "penpal", 16, "a").await?;
        let to = [To::EntityId(pal.id.clone()), To::Location(at(16, 16)), To::Global(true)]
            [case as usize % 3]
            .clone();
        let json = serde_json::to_string(&Msg::Fuse(fuse))?;
        let request = v1::SendMessageRequest { to: Some(to), json, request_id: api.id() };
        for _ in 0..3 {
            let refusal = api.send_message(request.clone()).await.err().context("it was handled")?;
            assert!(refusal.message().contains("panicked"), "{refusal}");
        }
        let once = if case < 3 { "hook_panics_total" } else { "region_crashes_total" };
        assert!(cluster.nodes().iter().any(|node| metric(cluster, node, once) == Some(1)));
        assert_eq!(crashes_and_panics(cluster).iter().sum::<usize>(), 1);
        assert_eq!((heard(cluster, &pal, "fuse").await?, letters(cluster).await?.len()), (0, 0));
        Ok(())
    })
}

#[test]
fn entities_whose_ticks_panic_are_set_aside_and_can_be_retried_or_deleted() -> Result<()> {
    each(0..2, async |cluster, _| {
        let (api, (file, fuse)) = (&cluster.api, fuse("unwind")?);
        let (bystander, mut bombs) = (live(cluster, "clock", 16, "a").await?, Vec::new());
        for _ in 0..5 {
            let attributes = attribute("name", fuse.clone());
            bombs.push(api.spawn(v1::SpawnEntityRequest { attributes, ..spawn("bomb", at(16, 16)) }).await?);
        }
        cluster.env.sleep(SECOND * 10).await;
        assert_eq!(letters(cluster).await?, ["SetAside Entity "; 5]);
        assert_eq!(api.entity(&bombs[0].id).await?.failure, "the game's `tick` panicked");
        assert!(ticks_in(cluster, &bystander, SECOND).await >= 19);

        api.delete(&bombs[0].id).await?;
        std::fs::write(&file, "")?;
        api.retry_entities().await?;
        cluster.env.sleep(SECOND * 2).await;
        assert_eq!((letters(cluster).await?.len(), &*api.entity(&bombs[1].id).await?.failure), (0, ""));
        Ok(())
    })
}

#[test]
fn a_job_that_fails_or_panics_is_reported_to_the_game_and_frees_its_slot() -> Result<()> {
    each(0..2, async |cluster, case| {
        let (does, error) = [("fail", "the fuse is wet"), ("unwind", "its job panicked")][case as usize];
        let ((_file, fuse), pal) = (fuse(does)?, live(cluster, "penpal", 16, "a").await?);
        let jobs = (0..100).map(|_| (0, Msg::Job(0, Msg::Fuse(fuse.clone()).into())));
        pass(cluster, &pal, &pal.id, jobs.collect()).await?;
        cluster.env.sleep(SECOND * 10).await;
        assert_eq!(words(cluster, &pal).await?, error.repeat(100));
        Ok(())
    })
}
