//! Deleting the instances that have been empty for long enough.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use marchland_shared::{
    env::Env,
    model::{Instance, StoreIndex, WorldName},
    protocol::{
        Fault, directory,
        store::{Command, Deletion, Reply},
    },
};

use crate::{cluster::ClaimQueue, store::Store};

const EVERY: Duration = Duration::from_secs(1);
const PAGE: usize = 256;
const AT_ONCE: usize = 8;

/// Only this coordinator's own clock times an instance, so a new leader gives each its whole time again.
pub async fn delete_empty(env: Env, store: Store, claims: ClaimQueue) {
    let mut empty_since = BTreeMap::<(WorldName, StoreIndex), Instant>::new();
    loop {
        env.sleep(EVERY).await;
        let (before, mut after) = (std::mem::take(&mut empty_since), None);
        while store.is_swept_here()
            && let Ok(page) = store.instances(after, PAGE).await
        {
            after = page.items.last().map(|instance| instance.world);
            let mut due = page.items;
            due.retain(|instance| {
                let (key, now) = ((instance.world, instance.changed), env.now());
                let since = *empty_since.entry(key).or_insert(before.get(&key).copied().unwrap_or(now));
                instance.is_closed || (instance.players() == 0 && now - since >= instance.linger)
            });
            // After a fault, the next sweep goes on.
            stream::iter(due)
                .for_each_concurrent(AT_ONCE, |it| async { drop(delete(&env, &store, &claims, it).await) })
                .await;
            if !page.more {
                break;
            }
        }
    }
}

/// The record goes last, so whatever crashes, a later sweep finds what is left to do.
async fn delete(env: &Env, store: &Store, claims: &ClaimQueue, instance: Instance) -> Result<(), Fault> {
    let Instance { world, changed, is_closed, .. } = instance;
    let step = |step| Command::DeleteInstance(world, step);
    if !is_closed && store.tend(&step(Deletion::Close(changed))).await? != Reply::Done {
        return Ok(());
    }
    claims.propose(directory::Command::DropInstance(world)).await?;
    while store.tend(&step(Deletion::Sweep(env.wall_clock()))).await? == Reply::Done {}
    Ok(())
}
