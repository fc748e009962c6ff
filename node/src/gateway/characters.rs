//! Finding characters and speaking to their regions.
//!
//! Each operation reads the character from the store, and asks its region for any change that is still needed.
//! Whatever goes wrong, it starts again from the read.

use std::{sync::Arc, time::Duration};

use marchland_proto::play::{CloseReason, Closed};
use marchland_shared::{
    model::{
        Address, Avatar, Ban, ClusterVersion, ConnectionId, EntityId, EntityRecord, Generations, Request,
        Section, StoreIndex,
    },
    protocol::{
        node::{Answer, Operation, Write},
        play::{Attach, Attached, Entry, Find, FindGenerations, Located, PlayerCall, Seen, Step},
    },
    router::Router,
};

use super::client::closed;
use crate::{line::Line, process::Process, views::Visit};

/// Longer than a failover, and short enough that the client can try another gateway before its stay lapses.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long to wait for one call to a region, which may be lost without a word.
const ATTEMPT: Duration = Duration::from_secs(2);

/// How long a login waits for an overloaded region or gateway before it is turned away, and how often it asks.
pub const WAIT_FOR_ROOM: Duration = Duration::from_secs(7);
pub const ASK_FOR_ROOM_EVERY: Duration = Duration::from_millis(500);

/// A connection, and the character that it holds.
#[derive(Clone, Copy)]
pub struct HeldCharacter {
    pub entity: EntityId,
    pub holder: ConnectionId,
}

pub struct Characters {
    /// Whatever has the ids of an account's characters.
    pub records: Vec<EntityRecord>,
    /// The id that its next one gets, if it has room for one.
    pub free: Option<EntityId>,
}

/// A character as the store has it.
struct Stored {
    avatar: Avatar,
    /// `None` while it is in transit.
    section: Option<Section>,
    index: StoreIndex,
    ban: Option<Ban>,
}

pub struct CharacterLocator {
    process: Arc<Process>,
    router: Router,
}

pub fn expired() -> Closed {
    closed(CloseReason::Expired, "this stay is over; log in again")
}

/// Why a connection does not hold a character that it did.
fn close_reason(avatar: &Avatar) -> Closed {
    match (&avatar.stay, &avatar.kicked) {
        (Some(_), _) => closed(CloseReason::Replaced, "another connection has taken the character"),
        (None, Some(why)) => closed(CloseReason::Kicked, why),
        (None, None) => expired(),
    }
}

impl CharacterLocator {
    pub fn new(process: Arc<Process>) -> Self {
        Self { router: process.router(process.env.clone()), process }
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Closed>>) -> Result<T, Closed> {
        let late = || Err(closed(CloseReason::Unavailable, "this node cannot reach the character's region"));
        self.process.env.timeout(PATIENCE, work).await.unwrap_or_else(late)
    }

    async fn find(&self, find: Find) -> Vec<Located> {
        self.process.coordinators.call_until_answered(&find, |_| ()).await
    }

    async fn locate(&self, entity: EntityId) -> Result<Stored, Closed> {
        let found = self.find(Find { ids: vec![entity], with_attributes: false }).await.pop();
        let found = found.and_then(|Located { record, section, read_at, ban }| {
            Some(Stored {
                avatar: *record.extras?.avatar?,
                section,
                index: read_at.unwrap_or(StoreIndex(0)),
                ban,
            })
        });
        found.ok_or_else(|| closed(CloseReason::Kicked, "the character no longer exists"))
    }

    async fn ask(
        &self,
        section: Option<Section>,
        HeldCharacter { entity, holder }: HeldCharacter,
        step: Step,
    ) -> Option<Answer> {
        self.process
            .env
            .timeout(ATTEMPT, self.router.send(section?, None, PlayerCall { entity, holder, step }))
            .await
    }

    /// Waits until this node has heard from the directory.
    pub async fn cluster_version(&self) -> Result<ClusterVersion, Closed> {
        let version = self.process.mirror.wait_for_roster(|roster| roster.cluster.map(|_| roster.version()));
        self.in_time(async { Ok(version.await) }).await
    }

    pub async fn characters(&self, account: &str) -> Result<Characters, Closed> {
        let coordinators = &self.process.coordinators;
        self.in_time(async {
            let (generations, ban) = match self.cluster_version().await? >= ClusterVersion::SECOND {
                true => coordinators.call_until_answered(&FindGenerations(account.into()), |_| ()).await,
                false => (Generations::default(), None),
            };
            if let Some(ban) = ban {
                return Err(closed(CloseReason::LoginRefused, ban.to_string()));
            }
            let found =
                self.find(Find { ids: generations.ids(account).collect(), with_attributes: true }).await;
            let records: Vec<_> = found.into_iter().map(|it| it.record).collect();
            let free = generations.ids(account).find(|id| records.iter().all(|record| record.id != *id));
            Ok(Characters { records, free })
        })
        .await
    }

    /// Tries once to create a character. The store takes only the first record with each id.
    pub async fn create(&self, record: EntityRecord) {
        let Process { env, mirror, .. } = &*self.process;
        let request = Request::random(env.random());
        let section =
            mirror.wait_for_roster(|roster| roster.cluster).await.section_size.of_location(&record.location);
        let write = Write { request, checked_at: StoreIndex(0), operation: Operation::Spawn(record) };
        env.timeout(ATTEMPT, self.router.send(section, None, write)).await;
    }

    /// Returns the character as the store then has it, and the store's index from before it entered.
    pub async fn enter(&self, held: HeldCharacter, entry: Entry) -> Result<(Avatar, StoreIndex), Closed> {
        let env = &self.process.env;
        let (mut backoff, mut first, began) = (env.backoff(), None, env.now());
        let mut first_index = None;
        self.in_time(async {
            loop {
                let found = self.locate(held.entity).await;
                let Stored { avatar, section, index, ban } =
                    if entry.resumes { found.map_err(|_| expired())? } else { found? };
                if let Some(ban) = ban {
                    // A ban that came as the character entered may have missed it.
                    self.end_with(held, Step::Leave).await?;
                    let reason = if entry.resumes { CloseReason::Kicked } else { CloseReason::LoginRefused };
                    return Err(closed(reason, ban.to_string()));
                }
                let index = *first_index.get_or_insert(index);
                let ours = avatar.secret == Some(entry.secret);
                match &avatar.stay {
                    Some(stay) if stay.holder == held.holder => return Ok((avatar, index)),
                    None if ours => return Err(close_reason(&avatar)),
                    _ if entry.resumes && !ours => return Err(expired()),
                    // The client may have given up on us and resumed elsewhere. If it has not, it tries again.
                    _ if entry.resumes && *first.get_or_insert(avatar.logins) != avatar.logins => {
                        return Err(closed(
                            CloseReason::Unavailable,
                            "another connection has resumed meanwhile",
                        ));
                    }
                    _ => {}
                }
                match self.ask(section, held, Step::Enter(avatar.logins, entry)).await {
                    Some(Answer::Done(_)) => {}
                    Some(Answer::Refused(why)) if env.now() - began >= WAIT_FOR_ROOM => {
                        return Err(closed(
                            CloseReason::Unavailable,
                            format!("{}; try again later", why.message),
                        ));
                    }
                    Some(Answer::Refused(_)) => env.sleep(ASK_FOR_ROOM_EVERY).await,
                    _ => backoff.pause().await,
                }
            }
        })
        .await
    }

    /// Opens a line to a new viewer. `version` is of the client's protocol.
    pub async fn attach(
        &self,
        held: HeldCharacter,
        seen: Seen,
        version: u32,
    ) -> Result<(Line, Attached), Closed> {
        let (lines, mut backoff) = (&self.process.lines, self.process.env.backoff());
        self.in_time(async {
            loop {
                let Stored { avatar, section, .. } = self.locate(held.entity).await?;
                if !avatar.is_held_by(held.holder) {
                    return Err(close_reason(&avatar));
                }
                let mut line = lines.open();
                let attach =
                    Attach { gateway: lines.address.clone(), line: line.outlet.id(), seen: seen.clone() };
                if let Some((node, attached)) = self.find_viewer(section, held, attach, version).await {
                    lines.connect(&mut line, &node, attached.line);
                    return Ok((line, attached));
                }
                backoff.pause().await;
            }
        })
        .await
    }

    /// Asks once for a viewer, and returns the address of its node too.
    async fn find_viewer(
        &self,
        section: Option<Section>,
        held: HeldCharacter,
        attach: Attach,
        version: u32,
    ) -> Option<(Address, Attached)> {
        let (Process { lines, mirror, views, .. }, HeldCharacter { entity, holder }) = (&*self.process, held);
        if mirror.read().roster.version() >= ClusterVersion::SECOND {
            let visit = Visit { entity, holder, section: section?, attach, version, follows: true };
            return Some((lines.address.clone(), views.attach(visit).await?));
        }
        let Answer::Attached(attached) = self.ask(section, held, Step::Attach(attach.into())).await? else {
            return None;
        };
        Some((mirror.read().roster.named(&attached.owner.node)?.who.address.clone(), *attached))
    }

    /// Asks for a step until that is committed, or the connection no longer holds the character.
    pub async fn end_with(&self, held: HeldCharacter, step: Step) -> Result<(), Closed> {
        let mut backoff = self.process.env.backoff();
        self.in_time(async {
            while let Stored { avatar, section, .. } = self.locate(held.entity).await?
                && avatar.is_held_by(held.holder)
                && !matches!(self.ask(section, held, step.clone()).await, Some(Answer::Done(_)))
            {
                backoff.pause().await;
            }
            Ok(())
        })
        .await
    }
}
