//! What a game is written against. The `marchland` crate exports it.
#![warn(missing_docs)]

mod attr;
mod client_types;
mod context;
mod declared;
mod edit;
mod error;
mod generate;
mod json;
mod local;
mod login;
mod migration;
mod rules;
mod scene;
mod schema;
mod spawn;
mod table;
mod tiles;
mod topic;
mod typed;
mod view;

pub use glam::DVec3;
use marchland_shared::model::{Character, EntityId, Location};
use serde::{Serialize, de::DeserializeOwned};

pub use self::{
    attr::{Attr, AttrType, Field, MapAttr, MapKey, Number},
    client_types::ClientTypes,
    context::{Cx, EntityCx, GlobalCx, Hit, Ownable, PlaceCx, Timing, scope},
    edit::Edit,
    error::{Error, ErrorKind, Result, error_of},
    generate::Generate,
    local::Local,
    login::Login,
    migration::Migration,
    rules::{Rules, Visit},
    schema::{ClassSchema, RULES, Schema, SchemaError, WEATHER},
    spawn::Spawn,
    table::{Index, Table},
    tiles::{BlockPos, Tiles},
    topic::Topic,
    typed::{Class, Json, MapView},
    view::View,
};
pub(crate) use self::{
    declared::Declared,
    generate::{GeneratedChunk, Stage},
    rules::Hook,
    scene::{AfterHook, Invocation, Random, Scene, Subject},
};

/// A game: what exists, and what it does.
///
/// Hooks take `&self` because many regions run them at once, on many machines. Keep all state in
/// attributes, and take time and randomness from the context. Hold no lock of your own across a call of the context,
/// which may wait for other hooks of the same region.
///
/// What a hook did before it returned an error stands, unless it used [`Cx::atomically`]. A hook that panics
/// is undone, and its region goes on. The message, task or entity that it ran for is set aside for an operator,
/// or a player whose input or tick it was is kicked. A hook that hangs costs more: its region restarts from its
/// last commit.
#[expect(unused_variables, reason = "the names of the arguments are documentation")]
pub trait Game: Send + Sync + Sized + 'static {
    /// The terrain of one chunk, such as [`Tiles`]. Use `()` for none.
    type Chunk: Default + Serialize + DeserializeOwned + Send + Sync + 'static;
    /// What a player's client sends. Use `()` for none.
    type Input: Serialize + DeserializeOwned + Send + 'static;
    /// What is sent to entities, locations and the global region, and what tasks carry. It is stored
    /// as JSON, so a later version of the game must still read it. Use `()` for none.
    type Message: Serialize + DeserializeOwned + Send + 'static;

    /// Declares the game's name, worlds and classes. It must declare the same on every node.
    fn declare(&self, schema: &mut Schema);

    /// Runs once in the life of a stored world, before the global region's first tick.
    fn start(&self, world: &mut GlobalCx<Self>) -> Result {
        Ok(())
    }

    /// Runs 20 times a second for each entity whose chunk is ticking, unless its class [opts out](ClassSchema::ticks).
    ///
    /// After an error the entity is reported and set aside: it stands still for 10 s, and is then tried again.
    /// A player is kicked instead.
    fn tick(&self, me: &mut EntityCx<Self>) -> Result {
        Ok(())
    }

    /// Runs 20 times a second in the global region.
    fn global_tick(&self, world: &mut GlobalCx<Self>) -> Result {
        Ok(())
    }

    /// Handles a message or a task for an entity, live or dormant, or for a [thing](Schema::thing).
    fn message(&self, me: &mut EntityCx<Self>, message: Self::Message) -> Result {
        Err(Error::refuse("this game's entities take no messages"))
    }

    /// Handles a message or a task for a location. Everything within reach of it is loaded.
    fn message_at(&self, here: &mut PlaceCx<Self>, message: Self::Message) -> Result {
        Err(Error::refuse("this game's locations take no messages"))
    }

    /// Handles a message or a task for the global region.
    fn global_message(&self, world: &mut GlobalCx<Self>, message: Self::Message) -> Result {
        Err(Error::refuse("this game's global region takes no messages"))
    }

    /// Whether the API's `SendMessage` may send this message. By default it may send any, those that are meant for the
    /// game's own tasks too. Name the ones that backends need: `matches!(message, Msg::Grant(_) | Msg::Ban)`.
    fn accepts_from_api(&self, message: &Self::Message) -> bool {
        true
    }

    /// Runs instead of [`message`](Self::message) if the entity no longer exists. Exactly one of the
    /// two runs. [`Cx::sender`] is whoever sent or scheduled it.
    fn retired(&self, cx: &mut Cx<Self>, entity: EntityId, message: Self::Message) -> Result {
        Ok(())
    }

    /// Does the work of a [`Cx::job`] on a thread of its own, where it may block. After a crash or a
    /// move it may run again, but only one result is delivered.
    fn job(&self, message: Self::Message) -> Result<Self::Message> {
        Err(Error::refuse("this game has no jobs"))
    }

    /// Runs where a job's result would have gone, if the job returned an error, panicked, or ran past the
    /// [limit](Schema::job_limit). It gets the message that the job was given. By default the error is logged.
    fn job_failed(&self, cx: &mut Cx<Self>, message: Self::Message, error: Error) -> Result {
        Err(error)
    }

    /// Runs for an entity and each of its riders just before a teleport takes them. It cannot stop that.
    fn departing(&self, me: &mut EntityCx<Self>, to: Location) -> Result {
        Ok(())
    }

    /// Runs once for each of them at the other end, or back at `from` if they were turned away.
    fn arrived(&self, me: &mut EntityCx<Self>, from: Location) -> Result {
        me.leave_arrival_unsaved();
        Ok(())
    }

    /// Looks for the exit of a [`Cx::portal`], within reach of where the traveller is bound.
    fn find_exit(&self, here: &mut PlaceCx<Self>) -> Option<Location> {
        None
    }

    /// Builds an exit where [`find_exit`](Self::find_exit) found none, and will find this one. Two
    /// travellers never build two. An error sends the traveller back to the entrance.
    fn build_exit(&self, here: &mut PlaceCx<Self>) -> Result<Location> {
        Ok(here.location())
    }

    /// Checks a login, off the tick, and returns the account whose characters it may play. The client is
    /// shown an error. By default any account is taken from loopback, and none from elsewhere unless the
    /// game lets in [guests](Schema::guests). Write it as an `async fn`.
    fn authenticate(&self, login: &Login) -> impl Future<Output = Result<String>> + Send {
        std::future::ready(login.unchecked())
    }

    /// Runs when a character logs in. After an error it is kicked.
    fn joined(&self, me: &mut EntityCx<Self>) -> Result {
        Ok(())
    }

    /// Applies what a player's client has sent, at the start of a tick. The client is shown an error.
    fn input(&self, me: &mut EntityCx<Self>, input: Self::Input) -> Result {
        Err(Error::refuse("this game takes no input"))
    }

    /// Runs when a character's client has lost its connection, and the character stays for 15 s in case that resumes.
    /// Stop here whatever goes on until the next input, such as walking.
    fn disconnected(&self, me: &mut EntityCx<Self>) -> Result {
        Ok(())
    }

    /// Gets the answer to a [`Cx::find`], with its message. It has at most 100 characters, in order of id.
    fn found(&self, me: &mut EntityCx<Self>, message: Self::Message, characters: Vec<Character>) -> Result {
        Err(Error::refuse("this game finds no characters"))
    }

    /// Runs when a character has gone offline, for whatever reason.
    fn left(&self, me: &mut EntityCx<Self>) -> Result {
        Ok(())
    }

    /// Makes one stage of a chunk, off the tick runners. Only edits are stored, and a chunk is made
    /// again each time it loads, so the same context must always give the same chunk.
    fn generate(&self, cx: &mut Generate<Self>) -> Self::Chunk {
        Self::Chunk::default()
    }

    /// Upgrades an entity that an earlier version of the game stored, once, as it loads.
    fn migrate(&self, entity: &mut Migration) {}

    /// The bot with this number, counting from 0, for `dev` to fill a new world with.
    fn bot(&self, number: u32) -> Option<Spawn> {
        None
    }

    /// What a player of the `bots` command does next, asked twice a second. `dice` is random.
    fn bot_input(&self, at: Location, dice: u64) -> Option<Self::Input> {
        None
    }

    /// The input that makes a player move as asked. `bots --square` needs this, and does not use `bot_input`.
    fn bot_move(&self, wanted: BotMove) -> Option<Self::Input> {
        None
    }
}

/// What [`Game::bot_move`] is asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum BotMove {
    /// Go there at once.
    Teleport(Location),
    /// Walk this way until the next move. The vector's length is 1.
    Walk(DVec3),
}
