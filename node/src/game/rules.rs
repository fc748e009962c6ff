//! A game with its types erased, so that the runtime is compiled once and not for each game.

use std::{
    any::TypeId,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use futures::future::BoxFuture;
use marchland_shared::model::{
    Attributes, Character, Class, EntityId, EntityRecord, HandoffId, Location, Manifest, Reason, Recipient,
    Refusal, RequestId, Thing, message_kind,
};

use super::{
    AfterHook, BotMove, ClientTypes, Cx, Declared, EntityCx, ErrorKind, Game, GeneratedChunk, GlobalCx,
    Invocation, Login, Migration, PlaceCx, Result, Scene, Schema, SchemaError, Spawn, Stage, Subject,
    generate,
    json::{decode, encode, json},
};
use crate::state::{Terrain, Walls};

/// Any of a game's hooks but an entity's tick, with its arguments. Messages and inputs are JSON.
pub(crate) enum Hook<'a> {
    Start,
    GlobalTick,
    /// The id, here and in the next three, is what is blamed if the hook hangs.
    Message(RequestId, &'a str),
    Retired(RequestId, EntityId, &'a str),
    /// With the job's message, and its error.
    JobFailed(RequestId, &'a str, &'a str),
    Found(RequestId, &'a str, &'a [Character]),
    Departing(Location),
    Arrived(Location),
    /// Finds or builds a portal's exit near the location, and replaces the location with it.
    Exit(HandoffId, &'a mut Location),
    Visit(Visit),
    Joined,
    Input(&'a str),
    Disconnected,
    Left,
}

impl Hook<'_> {
    /// Whether the hook's entity is in the middle of a teleport or a logout.
    #[inline]
    pub fn is_mid_transition(&self) -> bool {
        matches!(self, Self::Departing(_) | Self::Arrived(_) | Self::Left)
    }

    /// The hook's name in the [`Game`] trait.
    pub fn name(&self, whom: Recipient) -> &'static str {
        match (self, whom) {
            (Self::Start, _) => "start",
            (Self::GlobalTick, _) => "global_tick",
            (Self::Message(..), Recipient::Global) => "global_message",
            (Self::Message(..), Recipient::Location(_)) => "message_at",
            (Self::Message(..) | Self::Visit(_), _) => "message",
            (Self::Retired(..), _) => "retired",
            (Self::JobFailed(..), _) => "job_failed",
            (Self::Departing(_), _) => "departing",
            (Self::Arrived(_), _) => "arrived",
            (Self::Exit(..), _) => "find_exit or build_exit",
            (Self::Joined, _) => "joined",
            (Self::Input(_), _) => "input",
            (Self::Left, _) => "left",
            (Self::Found(..), _) => "found",
            (Self::Disconnected, _) => "disconnected",
        }
    }
}

pub(crate) trait Logic: Send + Sync {
    fn declare(&self, schema: &mut Schema);
    /// An entity's tick is most of a region's work, so it has a short way of its own.
    fn tick(&self, scene: &mut Scene, call: &mut Invocation) -> Result;
    fn call(&self, scene: &mut Scene, call: &mut Invocation, hook: Hook) -> Result;
    fn check(&self, message: &str) -> Result;
    fn check_from_api(&self, message: &str) -> Result<(), Refusal>;
    fn job(&self, message: &str) -> Result<String>;
    fn generate(&self, stage: &Stage) -> Result<GeneratedChunk>;
    fn migrate(&self, entity: &mut Migration);
    fn bot(&self, number: u32) -> Option<Spawn>;
    fn bot_input(&self, at: Location, dice: u64) -> Option<serde_json::Value>;
    fn bot_move(&self, wanted: BotMove) -> Option<serde_json::Value>;
    fn authenticate<'a>(&'a self, login: &'a Login) -> BoxFuture<'a, Result<String>>;
    fn terrain_json(&self, terrain: &Terrain) -> String;
}

impl<G: Game> Logic for G {
    fn declare(&self, schema: &mut Schema) {
        Game::declare(self, schema);
    }

    fn tick(&self, scene: &mut Scene, call: &mut Invocation) -> Result {
        Game::tick(self, &mut Cx::new(scene, call))
    }

    fn call(&self, scene: &mut Scene, call: &mut Invocation, hook: Hook) -> Result {
        match (hook, call.subject) {
            (Hook::GlobalTick, _) => self.global_tick(&mut Cx::new(scene, call)),
            (Hook::Start, _) => self.start(&mut Cx::new(scene, call)),
            (Hook::Message(_, json), Subject::Entity(_)) => {
                self.message(&mut Cx::new(scene, call), decode(json)?)
            }
            (Hook::Message(_, json), Subject::Place(_)) => {
                self.message_at(&mut Cx::new(scene, call), decode(json)?)
            }
            (Hook::Message(_, json), Subject::Global) => {
                self.global_message(&mut Cx::new(scene, call), decode(json)?)
            }
            (Hook::JobFailed(_, json, error), _) => {
                self.job_failed(&mut Cx::new(scene, call), decode(json)?, ErrorKind::JobFailed.because(error))
            }
            (Hook::Retired(_, entity, json), _) => {
                self.retired(&mut Cx::new(scene, call), entity, decode(json)?)
            }
            (Hook::Departing(to), _) => self.departing(&mut Cx::new(scene, call), to),
            (Hook::Arrived(from), _) => {
                call.after = AfterHook::Save;
                self.arrived(&mut Cx::new(scene, call), from)
            }
            (Hook::Exit(_, exit), _) => {
                let here = &mut Cx::new(scene, call);
                *exit = self.find_exit(here).map_or_else(|| self.build_exit(here), Ok)?;
                here.check_reach(exit)
            }
            (Hook::Joined, _) => self.joined(&mut Cx::new(scene, call)),
            (Hook::Disconnected, _) => self.disconnected(&mut Cx::new(scene, call)),
            (Hook::Found(_, json, characters), _) => {
                self.found(&mut Cx::new(scene, call), decode(json)?, characters.into())
            }
            (Hook::Left, _) => self.left(&mut Cx::new(scene, call)),
            (Hook::Input(json), _) => {
                let unknown =
                    |error| ErrorKind::Json.because(format!("this is not one of the game's inputs: {error}"));
                self.input(&mut Cx::new(scene, call), serde_json::from_str(json).map_err(unknown)?)
            }
            (Hook::Visit(visit), _) => {
                (visit.run)(scene, call);
                Ok(())
            }
        }
    }

    fn check(&self, message: &str) -> Result {
        // A game's own `Deserialize` may panic, and this runs outside any hook.
        catch_unwind(|| decode::<G::Message>(message).map(drop))
            .unwrap_or_else(|_| Err(ErrorKind::Json.because("the game panicked as it read this message")))
    }

    fn check_from_api(&self, json: &str) -> Result<(), Refusal> {
        match catch_unwind(AssertUnwindSafe(|| decode(json).map(|message| self.accepts_from_api(&message)))) {
            Ok(Ok(true)) => Ok(()),
            Ok(Ok(false)) => Err(Reason::PermissionDenied
                .because(format!("the game does not let the API send {:?}", message_kind(json)))),
            Ok(Err(error)) => Err(Reason::Malformed.because(error.to_string())),
            Err(_) => Err(Reason::Malformed.because("the game panicked as it read this message")),
        }
    }

    fn job(&self, message: &str) -> Result<String> {
        encode(&Game::job(self, decode(message)?)?)
    }

    fn generate(&self, stage: &Stage) -> Result<GeneratedChunk> {
        generate::run(self, stage)
    }

    fn migrate(&self, entity: &mut Migration) {
        Game::migrate(self, entity);
    }

    fn bot(&self, number: u32) -> Option<Spawn> {
        Game::bot(self, number)
    }

    fn bot_input(&self, at: Location, dice: u64) -> Option<serde_json::Value> {
        serde_json::to_value(Game::bot_input(self, at, dice)?).ok()
    }

    fn bot_move(&self, wanted: BotMove) -> Option<serde_json::Value> {
        serde_json::to_value(Game::bot_move(self, wanted)?).ok()
    }

    fn authenticate<'a>(&'a self, login: &'a Login) -> BoxFuture<'a, Result<String>> {
        Box::pin(async move { Game::authenticate(self, login).await })
    }

    fn terrain_json(&self, terrain: &Terrain) -> String {
        terrain.downcast_ref::<G::Chunk>().and_then(|chunk| json(chunk).ok()).unwrap_or_default()
    }
}

/// A game that has been declared and checked.
pub struct Rules {
    pub(crate) declared: Arc<Declared>,
    /// How many stages generation has. With none, chunks hold no terrain.
    pub(crate) stages: u8,
    pub(crate) seed: u64,
    pub(crate) job_limit: Duration,
    /// What a new character is, but for its id and its avatar.
    pub(crate) player: Option<EntityRecord>,
    /// Whether it has said that anyone may play.
    pub guests: bool,
    /// Its inputs and notices.
    pub client_types: ClientTypes,
    /// The files of its web client.
    pub page: &'static [(&'static str, &'static str)],
    pub(crate) logic: Box<dyn Logic>,
    pub(crate) listener: Option<Arc<dyn Fn(String) + Send + Sync>>,
}

impl Rules {
    /// Runs the game's declaration.
    pub fn new<G: Game>(game: G) -> Result<Self, SchemaError> {
        Self::of(Box::new(game), TypeId::of::<G::Chunk>(), size_of::<G::Chunk>() > 0)
    }

    /// Not generic, so that it is compiled once and not at each edit of a game.
    fn of(logic: Box<dyn Logic>, chunk_type: TypeId, has_terrain: bool) -> Result<Self, SchemaError> {
        let mut schema = Schema::new();
        schema.stages = has_terrain.into();
        logic.declare(&mut schema);
        let manifest = schema.finish()?;
        let locals = std::mem::take(&mut schema.locals);
        let mut declared = Declared::new(manifest, locals, |class| schema.layout_of(class));
        declared.topics = std::mem::take(&mut schema.topics);
        declared.indexes = schema.take_indexes();
        if let Some((chunk, walls)) = schema.walls.take() {
            if chunk != chunk_type || schema.stages == 0 {
                return Err(SchemaError("`solid` is for a type of tile that its chunks do not hold".into()));
            }
            declared.walls = Some(Walls { longest_step: declared.manifest.reach.into(), ..walls });
        }
        let declared = Arc::new(declared);
        let (stages, seed) = (schema.stages, schema.seed);
        let (guests, page) = (schema.guests, schema.page);
        let mut rules = Self {
            job_limit: schema.job_limit,
            client_types: schema.client_types,
            declared,
            stages,
            seed,
            player: None,
            guests,
            page,
            logic,
            listener: None,
        };
        let player =
            schema.player.map(|spawn| rules.create(EntityId::from_bytes([0; 16]), spawn)).transpose();
        rules.player = player
            .map_err(|refusal| SchemaError(format!("players cannot start at their home: {refusal}")))?;
        Ok(rules)
    }

    /// Has each failure of the game's logic told to `listener`, as well as logged.
    pub fn reporting_to(self, listener: impl Fn(String) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }

    /// The game's bot with this number, if it has bots. Its id is not set.
    pub fn bot(&self, number: u32) -> Option<Result<EntityRecord, Refusal>> {
        self.logic.bot(number).map(|spawn| self.create(EntityId::from_bytes([0; 16]), spawn))
    }

    /// What a player of the `bots` command sends next.
    pub fn bot_input(&self, at: Location, dice: u64) -> Option<serde_json::Value> {
        self.logic.bot_input(at, dice)
    }

    /// The input with which a player of `bots --square` makes a move.
    pub fn bot_move(&self, wanted: BotMove) -> Option<serde_json::Value> {
        self.logic.bot_move(wanted)
    }

    /// Its worlds and its classes.
    pub fn manifest(&self) -> &Manifest {
        &self.declared.manifest
    }

    /// Whether it has a class for players.
    pub fn has_players(&self) -> bool {
        self.player.is_some()
    }

    /// A new entity, if the game allows it.
    pub fn create(&self, id: EntityId, spawn: Spawn) -> Result<EntityRecord, Refusal> {
        self.declared.create(id, spawn)
    }

    /// Whether the game allows this thing.
    pub fn check_thing(&self, thing: &Thing) -> Result<(), Refusal> {
        self.declared.class_of(thing).map(drop)
    }

    /// Upgrades the attributes of an entity that an earlier `version` of the game stored.
    pub(crate) fn migrate(&self, version: u32, class: &Class, attributes: Attributes) -> Attributes {
        let mut entity = Migration::new(version, class, attributes);
        self.logic.migrate(&mut entity);
        entity.finish()
    }

    pub(crate) fn report(&self, failure: impl FnOnce() -> String) {
        self.listener.iter().zip([failure]).for_each(|(listener, failure)| listener(failure()));
    }
}

type Visitor = Box<dyn FnOnce(&mut Scene, &mut Invocation) + Send>;

/// A closure that a test runs as if it were a hook.
pub struct Visit {
    pub(crate) to: Recipient,
    run: Visitor,
}

impl Visit {
    /// For an entity.
    pub fn entity<G: Game>(id: EntityId, run: impl FnOnce(&mut EntityCx<G>) + Send + 'static) -> Self {
        Self { to: id.into(), run: Box::new(|scene, call| run(&mut Cx::new(scene, call))) }
    }

    /// For a location.
    pub fn place<G: Game>(at: Location, run: impl FnOnce(&mut PlaceCx<G>) + Send + 'static) -> Self {
        Self { to: at.into(), run: Box::new(|scene, call| run(&mut Cx::new(scene, call))) }
    }

    /// For a thing.
    pub fn thing<G: Game>(thing: Thing, run: impl FnOnce(&mut EntityCx<G>) + Send + 'static) -> Self {
        Self { to: thing.into(), ..Self::entity(thing.id(), run) }
    }

    /// For the global region.
    pub fn global<G: Game>(run: impl FnOnce(&mut GlobalCx<G>) + Send + 'static) -> Self {
        Self { to: Recipient::Global, run: Box::new(|scene, call| run(&mut Cx::new(scene, call))) }
    }
}
