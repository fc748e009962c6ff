//! From a new connection to a character in the world. Only the last step touches a region.

use std::{collections::BTreeMap, net::IpAddr, panic::AssertUnwindSafe};

use futures::FutureExt;
use marchland_proto::play::{
    self, CloseReason, Closed, play_request::Kind as Asked, play_response::Kind as Say,
};
use marchland_shared::{
    model::{
        Avatar, CHARACTERS, ChunkPos, ClusterVersion, ConnectionId, EntityId, EntityRecord, Extras,
        Fingerprint, ViewRamp, WorldName, digest, limits, size_of_entry,
    },
    player::VERSION,
    protocol::play::{Entry, Seen},
    public,
};

use super::{
    Gateway,
    characters::{ASK_FOR_ROOM_EVERY, Characters, HeldCharacter, WAIT_FOR_ROOM, expired},
    client::{Client, closed},
    names::is_legible,
};
use crate::{
    game::{ErrorKind, Login},
    topics::Listener,
};

const OLDEST_VERSION: u32 = 1;
const ACCOUNT_BYTES: usize = 128;
const NAME_CHARACTERS: usize = 32;
/// How much of each character's attributes goes into the list of an account's characters.
const LISTED_BYTES: usize = 256 << 10;

fn out_of_turn(expected: &str) -> Closed {
    closed(CloseReason::Malformed, format!("{expected} was to come next"))
}

fn is_plain(text: &str) -> bool {
    !text.trim().is_empty() && !text.chars().any(char::is_control)
}

/// The chunks that a resume names, with their stamps.
fn kept_chunks(kept: &[play::KeptChunks]) -> Result<BTreeMap<ChunkPos, u64>, Closed> {
    let longest = 2 * ViewRamp::RANGE.end() + 1;
    if kept.len() > limits::KEPT_RUNS || kept.iter().any(|run| run.count > longest) {
        return Err(closed(CloseReason::Malformed, "a resume names at most 200 runs of at most 65 chunks"));
    }
    let chunks = |&play::KeptChunks { x, z, count, stamp }| {
        (0..count).map(move |step| (ChunkPos { x, z: z.saturating_add_unsigned(step) }, stamp))
    };
    Ok(kept.iter().flat_map(chunks).collect())
}

impl Gateway {
    /// Returns what the client has seen, too.
    pub(super) async fn admit(
        &self,
        client: &mut Client<'_>,
        from: IpAddr,
    ) -> Result<(HeldCharacter, Seen), Closed> {
        let (env, manifest) = (&self.process.env, &self.process.rules.declared.manifest);
        let Asked::Hello(hello) = client.requests.next().await? else { return Err(out_of_turn("Hello")) };
        if hello.version < OLDEST_VERSION {
            let why = format!(
                "the client speaks version {}, and this server {OLDEST_VERSION} to {VERSION}",
                hello.version
            );
            return Err(closed(CloseReason::VersionTooOld, why));
        }
        // Until an upgrade is finalized, frames may be made by the first release.
        let is_finalized =
            hello.version < 3 || self.characters.cluster_version().await? >= ClusterVersion::SECOND;
        client.version = hello.version.min(if is_finalized { VERSION } else { 2 });
        let (game, gateway) = (manifest.name.clone(), self.name.clone());
        client
            .send(Say::Welcome(play::Welcome {
                version: client.version,
                game,
                game_version: manifest.version,
                gateway,
            }))
            .await?;

        let mut bookmark = Vec::new();
        let (entity, secret, resumed, view) = match client.requests.next().await? {
            Asked::Login(login) => {
                let account = self.authenticate(login, from).await?;
                let (entity, view) = self.choose(client, &account).await?;
                self.wait_for_room().await?;
                (entity, format!("{:032x}", env.random()), None, view)
            }
            Asked::Resume(play::Resume { token, beat, world, kept, bookmark: given }) => {
                bookmark = given;
                let chunks = kept_chunks(if client.version < 3 { &[] } else { &kept })?;
                let seen = Seen { world: Some(WorldName::new(&world)), chunks, beat, last_input: 0 };
                let (entity, secret) = token.split_once('.').ok_or_else(expired)?;
                (entity.parse().map_err(|_| expired())?, secret.into(), Some(seen), None)
            }
            _ => return Err(out_of_turn("Login or Resume")),
        };
        let held = HeldCharacter { entity, holder: ConnectionId::from_bytes(env.random().to_be_bytes()) };
        let entry = Entry {
            secret: Fingerprint::from_bytes(digest(secret.as_bytes())),
            resumes: resumed.is_some(),
            view,
        };
        let mut listener = Listener::new(self.process.backlog.clone(), entity, &bookmark);
        let (Avatar { stay, subscriptions, .. }, index) = self.characters.enter(held, entry).await?;
        listener.begin(&subscriptions.unwrap_or_default(), index);
        // Until now it could give no bookmark, and a client that is turned away keeps the one that it has.
        client.listener = Some(listener);
        let last_input = stay.map_or(0, |stay| stay.last_input);
        let joined = play::Joined {
            entity_id: entity.to_string(),
            resume_token: format!("{entity}.{secret}"),
            last_input,
        };
        client
            .send(Say::Joined(joined))
            .await
            .map(|()| (held, Seen { last_input, ..resumed.unwrap_or_default() }))
    }

    /// Those who play come first, so a login waits while this node cannot keep up with their frames.
    async fn wait_for_room(&self) -> Result<(), Closed> {
        let env = &self.process.env;
        let began = env.now();
        while self.process.views.is_overloaded() {
            if env.now() - began >= WAIT_FOR_ROOM {
                return Err(closed(
                    CloseReason::Unavailable,
                    "this node is too busy for another player; try again later",
                ));
            }
            env.sleep(ASK_FOR_ROOM_EVERY).await;
        }
        Ok(())
    }

    async fn authenticate(
        &self,
        play::Login { account, secret }: play::Login,
        address: IpAddr,
    ) -> Result<String, Closed> {
        let (env, rules) = (&self.process.env, &self.process.rules);
        if !is_plain(&account) || account.len() > ACCOUNT_BYTES {
            return Err(closed(
                CloseReason::LoginRefused,
                "an account is 1 to 128 bytes, with no control characters",
            ));
        } else if !rules.has_players() {
            return Err(closed(CloseReason::LoginRefused, "this game has no players"));
        } else if !self.throttle.lock().begin(&account, address, env.now()) {
            return Err(closed(CloseReason::Throttled, "too many logins have failed; wait a minute"));
        }
        let login = Login { account, secret, address, guests: rules.guests };
        let verdict = AssertUnwindSafe(rules.logic.authenticate(&login)).catch_unwind().await;
        let verdict = verdict.unwrap_or_else(|_| Err(ErrorKind::Other.because("the game's logic panicked")));
        self.throttle.lock().end(&login.account, address, verdict.is_ok(), env.now());
        verdict.map_err(|error| closed(CloseReason::LoginRefused, error.to_string()))
    }

    /// Returns the view distance too, if the client gives one.
    async fn choose(
        &self,
        client: &mut Client<'_>,
        account: &str,
    ) -> Result<(EntityId, Option<u32>), Closed> {
        let mut owned = self.characters.characters(account).await?;
        let characters = owned.records.iter().filter_map(|record| self.describe(record)).collect();
        client.send(Say::Characters(play::Characters { characters })).await?;
        loop {
            let Asked::Choose(choice) = client.requests.next().await? else {
                return Err(out_of_turn("Choose"));
            };
            let view = Some(choice.view_distance).filter(|view| *view > 0).map(ViewRamp::check).transpose();
            let message = match view {
                Ok(view) => match self.find_or_create(account, &choice, &mut owned).await? {
                    Ok(entity) => return Ok((entity, view)),
                    Err(why) => why,
                },
                Err(why) => why,
            };
            client.send(Say::Refusal(play::Refusal { sequence: 0, message })).await?;
        }
    }

    async fn find_or_create(
        &self,
        account: &str,
        choice: &play::Choose,
        owned: &mut Characters,
    ) -> Result<Result<EntityId, String>, Closed> {
        let (name, mut backoff) = (&choice.name, self.process.env.backoff());
        if !is_plain(name) || name.chars().count() > NAME_CHARACTERS {
            return Ok(Err("a name is 1 to 32 characters, with no control characters".into()));
        }
        loop {
            let is_it = |record: &&EntityRecord| {
                record.avatar().is_some_and(|it| it.account == account && it.name == *name)
            };
            let (id, blank) = match (owned.records.iter().find(is_it), owned.free, &self.process.rules.player)
            {
                (Some(record), ..) => return Ok(Ok(record.id)),
                _ if !choice.create => {
                    return Ok(Err(format!("the account has no character named {name:?}")));
                }
                _ if !is_legible(name) => {
                    return Ok(
                        Err("a name must be visible, and must not steer the direction of text".into()),
                    );
                }
                (None, Some(id), Some(blank)) => (id, blank.clone()),
                _ => return Ok(Err(format!("an account has at most {CHARACTERS} characters"))),
            };
            let extras = Extras {
                avatar: Some(Avatar::new(account.into(), name.clone()).into()),
                ..Extras::default()
            };
            self.characters.create(EntityRecord { id, extras: Some(extras.into()), ..blank }).await;
            backoff.pause().await;
            *owned = self.characters.characters(account).await?;
        }
    }

    fn describe(&self, record: &EntityRecord) -> Option<play::Character> {
        let (avatar, class) =
            (record.avatar()?, self.process.rules.declared.manifest.classes.get(&record.class)?);
        let shown = record
            .attributes
            .iter()
            .filter(|(name, _)| class.attributes.get(*name).is_some_and(|it| !it.hidden));
        let (mut shown, mut bytes): (Vec<_>, _) =
            (shown.map(|(name, value)| (size_of_entry(name, value), name, value)).collect(), 0);
        shown.sort_by_key(|(size, ..)| *size);
        shown.retain(|(size, ..)| {
            bytes += size;
            bytes <= LISTED_BYTES
        });
        let attributes = shown.into_iter().map(|(_, name, value)| (name.clone(), value.clone())).collect();
        Some(play::Character {
            name: avatar.name.clone(),
            entity_id: record.id.to_string(),
            location: Some(public::location(&record.location)),
            attributes: public::attributes(attributes),
            online: avatar.stay.is_some(),
        })
    }
}
