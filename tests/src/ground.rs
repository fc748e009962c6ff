//! The proving ground: a game that does in seconds what a real one does in hours, and can be made to fail.

use std::{fs, hint::black_box, marker::PhantomData, panic::resume_unwind, time::Duration};

use marchland::{Audience, ErrorKind, Facing, Login, prelude::*};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::market::{self, Deal};

const NAME: Attr<String> = Attr::new("name");
const GOLD: Attr<i64> = Attr::new("gold");
const INVENTORY: MapAttr<Value> = MapAttr::new("inventory");
/// Counts a clock's or a trader's ticks, durably.
const AGE: Attr<i64> = Attr::new("age");
const SECRET: Attr<i64> = Attr::new("secret");
const SENT: Attr<i64> = Attr::new("sent");
/// The sum of the numbers that a pen pal has sent in the second version's own message.
const NOVEL: Attr<i64> = Attr::new("novel");
/// The sum of the numbers of the letters that have come, by each way. A global too.
const HEARD: MapAttr<i64> = MapAttr::new("heard");

/// The last number that a player has sent, and how many it has skipped.
const COUNTED: Attr<i64> = Attr::new("counted");
const SKIPPED: Attr<i64> = Attr::new("skipped");
pub const HOME: Location = Location::new("overworld", 8.0, 64.0, 8.0);

/// A walker goes east by this many blocks a tick, so its position counts its ticks, softly.
pub const STRIDE: f64 = 0.5;
/// Where the quarry's minefield begins, along z.
pub const MINEFIELD: f64 = 50_000.0;
/// Traders stay within about this many blocks of the origin.
const FIELD: f64 = 300.0;

/// A version of the game.
pub trait Edition: Send + Sync + 'static {
    const VERSION: u32;
    /// A type that differs between the versions, so that neither reads the other's [`Message::Novel`].
    type Novelty: Serialize + DeserializeOwned + Send + 'static;
    /// What pen pals put in one, if they send any.
    fn novelty() -> Option<Self::Novelty>;
}

pub enum First {}

/// Adds an attribute, a class, a world and a message.
pub enum Second {}

impl Edition for First {
    const VERSION: u32 = 1;
    type Novelty = bool;

    fn novelty() -> Option<bool> {
        None
    }
}

impl Edition for Second {
    const VERSION: u32 = 2;
    type Novelty = ();
    fn novelty() -> Option<()> {
        Some(())
    }
}

pub type Msg = Message<()>;

#[derive(Serialize, Deserialize)]
pub enum Message<N> {
    /// Has a pen pal write to this one every few ticks.
    Begin(EntityId),
    Write(EntityId),
    Stop,
    /// A pen pal's letter: the way that it has come, and its number.
    Letter(String, i64),
    /// For a location or a job to pass on.
    Forward(EntityId, String, i64),
    /// The reply is the sum that has come this way.
    Heard(String),
    /// For a location. The reply is its chunk.
    Peek,
    /// A letter that only one version reads.
    Novel(N, i64),
    /// Has these sent in one hook: at once, or as a task after so many ticks.
    Pass(Vec<(Target, u32, Message<N>)>),
    Portal(Location),
    /// Appended to the receiver's name.
    Word(String),
    /// Told to the player.
    Tell(String),
    /// Does what this file says, as a bomb's tick does, and then counts as a letter by the way "fuse".
    Fuse(String),
    /// Runs this as a job, after so many seconds.
    Job(u64, Box<Message<N>>),
    /// Schedules this for an entity, under the name "plan", after so many ticks.
    Plan(EntityId, u32, Box<Message<N>>),
    CancelPlan(EntityId),
    /// Has the receiver act as a player would on this input.
    Do(Input),
    Deal(Deal),
}

#[derive(Serialize, Deserialize)]
pub enum Target {
    Entity(EntityId),
    Place(Location),
    Global,
}

#[derive(Serialize, Deserialize)]
pub enum Input {
    /// Refused unless it is more than the last.
    Count(i64),
    Walk(DVec3),
    Teleport(Location),
    Portal(Location),
    /// Replaces the chunk that the player is in.
    Paint(u32),
    /// Has the player's tick fail.
    Break,
    /// Panics in the midst of paying this entity.
    Panic(EntityId),
    Quit,
    /// Shows the entity to these players alone, or with `None` to all.
    ShowTo(Option<Vec<EntityId>>),
    /// Shows its private attributes to these players.
    Confide(Vec<EntityId>),
    /// Spawns a bomb with this name that no other player is to see.
    Haunt(String),
    Mount(EntityId),
    /// Sets or removes a key of the inventory.
    Stow(String, Option<i64>),
    /// Walks and looks a new way, at random.
    Swerve,
    /// Swerves each tick from now on, or stops.
    Dance(bool),
    /// Emits an event of this kind, with this text.
    Emit(String, String),
    EmitAndPanic,
    Deal(Deal),
}

/// How a tick panics.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Panic {
    /// After writes that would fail the workload's checks if they stood.
    Undoable,
    /// After it has overwritten too much to be undone, so that its region restarts.
    BeyondUndo,
}

/// Sees what no caller can: every tick, whether or not it is ever committed.
pub trait Witness: Send + Sync + 'static {
    fn aged(&self, _entity: EntityId, _ticks: i64) {}
    fn walked(&self, _entity: EntityId, _ticks: i64) {}
    fn should_panic(&self, _entity: EntityId) -> Option<Panic> {
        None
    }

    /// A file that says what generating the minefield does.
    fn fuse(&self) -> Option<String> {
        None
    }
}

/// The witness of a real process, which watches nothing.
impl Witness for () {
    fn fuse(&self) -> Option<String> {
        std::env::var("GROUND_FUSE").ok()
    }
}

pub struct Ground<W, E = First>(W, PhantomData<E>);

impl<W, E> Ground<W, E> {
    pub fn new(witness: W) -> Self {
        Self(witness, PhantomData)
    }
}

impl<W: Witness, E: Edition> Game for Ground<W, E> {
    type Chunk = u32;
    type Input = Input;
    type Message = Message<E::Novelty>;

    fn declare(&self, schema: &mut Schema) {
        schema.job_limit(Duration::from_secs(4));
        schema.game("ground", E::VERSION).world("overworld").world("nether").world("quarry").generation(2, 0);
        schema.class("base").attr(NAME, String::new()).attr(GOLD, 0).map(INVENTORY).attr(SECRET, 0).hidden();
        schema.class("clock").extends("base").attr(AGE, 0);
        schema.class("trader").extends("clock");
        let penpal = schema.class("penpal").extends("base").attr(SENT, 0).map(HEARD);
        if E::VERSION > 1 {
            penpal.attr(NOVEL, 0);
            schema.world("attic").class("comet").extends("clock");
        }
        schema.globals().map(HEARD);
        // The first release's ground has no market, and nodes of one cluster must declare the same.
        if std::env::var_os("GROUND_WITHOUT_MARKET").is_none() {
            market::declare(schema);
        }
        schema.player("player", HOME).extends("penpal").attr(COUNTED, 0).private().attr(SKIPPED, 0);
        schema.class("walker").extends("base").seen_every(10);
        schema.class("bomb").extends("base").seen_within(1);
        for class in ["marker", "cart", "gate", "rock"] {
            schema.class(class).extends("base");
        }
    }

    /// The nether has a rock in a few chunks. The quarry has one in each, and is slow to make.
    fn generate(&self, cx: &mut Generate<Self>) -> u32 {
        let (center, corner) = (cx.center(), cx.corner());
        if cx.stage() == 0
            && (center.world() == "quarry" || (center.world() == "nether" && corner.x % 160 == 0))
        {
            cx.spawn(Spawn::new("rock", center));
        }
        if center.world() == "quarry" && center.z > MINEFIELD {
            self.0.fuse().inspect(|file| drop(go_off(file)));
        }
        toil(if center.world() == "quarry" { 1_000_000 } else { 0 });
        cx.earlier(corner.offset(16, 0, 0)).map_or(0, |stage| stage + 1)
    }

    fn tick(&self, me: &mut EntityCx<Self>) -> Result {
        if me.is("clock") {
            me.add(AGE, 1)?;
            self.0.aged(me.id(), me.get(AGE));
        }
        if me.is("trader") {
            trade(me)?;
        } else if me.is("walker") {
            me.set_velocity(DVec3::X * STRIDE * 20.0)?;
            self.0.walked(me.id(), (me.location().x / STRIDE).round() as i64);
        } else if me.is("player") {
            return if me.get(NAME) == "broken" { Err(Error::refuse("it is broken")) } else { Ok(()) };
        } else if me.is("bomb") {
            go_off(&me.get(NAME))?;
        }
        self.0.should_panic(me.id()).map_or(Ok(()), |how| wreck(me, how))
    }

    async fn authenticate(&self, login: &Login) -> Result<String> {
        if login.secret().is_empty() {
            Ok(login.account().to_lowercase())
        } else {
            Err(Error::refuse("wrong password"))
        }
    }

    fn joined(&self, me: &mut EntityCx<Self>) -> Result {
        me.set(NAME, "here".into()).and(me.tell("welcome"))
    }

    fn left(&self, me: &mut EntityCx<Self>) -> Result {
        me.set(NAME, "gone".into())
    }

    fn input(&self, me: &mut EntityCx<Self>, input: Input) -> Result {
        match input {
            Input::Count(number) if number <= me.get(COUNTED) => Err(Error::refuse("it came twice, or late")),
            Input::Count(number) => {
                me.add(SKIPPED, number - me.get(COUNTED) - 1).and(me.set(COUNTED, number))
            }
            Input::Walk(velocity) => me.set_velocity(velocity),
            Input::Teleport(to) => me.teleport(to),
            Input::Portal(to) => me.portal(to),
            Input::Paint(colour) => me.set_chunk(BlockPos::of(me.location()), colour),
            Input::Break => me.set(NAME, "broken".into()),
            Input::Panic(other) => {
                me.together(other, |me, _| me.add(GOLD, -1).and_then(|()| resume_unwind(Box::new(()))))
            }
            Input::Quit => me.kick("it asked for it"),
            Input::ShowTo(players) => me.set_audience(players.map_or(Audience::EVERYONE, Audience::only)),
            Input::Confide(players) => me.set_private_audience(Audience::only(players)),
            Input::Haunt(name) => me
                .spawn(Spawn::new("bomb", me.location()).with(NAME, name).audience(Audience::only([me.id()])))
                .map(drop),
            Input::Mount(vehicle) => me.mount(vehicle),
            Input::Stow(key, Some(count)) => me.set(INVENTORY.key(&key), count.into()),
            Input::Stow(key, None) => me.clear(INVENTORY.key(&key)),
            Input::Swerve => {
                let way = DVec3::new(me.random(-6.0..6.0), me.random(-1.0..1.0), me.random(-6.0..6.0));
                me.set_velocity(way).and(me.set_facing(Facing::along(way)))
            }
            Input::Deal(deal) => market::handle(me, deal, Message::Deal),
            Input::Emit(kind, text) => me.emit(&kind, text),
            Input::EmitAndPanic => me.emit("wreck", ()).and_then(|()| resume_unwind(Box::new(()))),
            Input::Dance(true) => me.schedule(me.id(), "dance", Timing::every(1), Message::Do(Input::Swerve)),
            Input::Dance(false) => {
                me.cancel(me.id(), "dance")?;
                me.schedule(me.id(), "", Timing::after(2), Message::Do(Input::Walk(DVec3::ZERO)))
            }
        }
    }

    fn message(&self, me: &mut EntityCx<Self>, message: Self::Message) -> Result {
        match message {
            Message::Begin(friend) => me.schedule(me.id(), "write", Timing::every(9), Message::Write(friend)),
            Message::Stop => me.cancel(me.id(), "write"),
            Message::Write(friend) => write(me, friend),
            Message::Letter(way, number) if way == "direct" => {
                me.add(HEARD.key(&way), number).and_then(|()| report(me, "heard", number))
            }
            Message::Letter(way, number) => me.add(HEARD.key(&way), number),
            Message::Forward(friend, way, number) => me.send(friend, Message::Letter(way, number)),
            Message::Heard(way) => me.reply(me.get(HEARD.key(&way))),
            Message::Peek => Err(Error::refuse("it has no chunk")),
            Message::Novel(_, number) => me.add(HEARD.key("novel"), number),
            Message::Pass(parcels) => parcels.into_iter().try_for_each(|(to, ticks, message)| {
                let to = match to {
                    Target::Entity(id) => id.into(),
                    Target::Place(at) => at.into(),
                    Target::Global => Recipient::Global,
                };
                if ticks == 0 {
                    me.send(to, message)
                } else {
                    me.schedule(to, "", Timing::after(ticks), message)
                }
            }),
            Message::Portal(to) => me.portal(to),
            Message::Word(word) => me.set(NAME, me.get(NAME) + &word),
            Message::Tell(text) => me.tell(text),
            Message::Fuse(file) if fs::read(&file).is_ok_and(|does| does == b"overflow") => {
                wreck(me, Panic::BeyondUndo)
            }
            Message::Fuse(file) => me.add(HEARD.key("fuse"), 1).and_then(|()| go_off(&file)),
            Message::Job(seconds, message) => me.job(Duration::from_secs(seconds), *message),
            Message::Plan(to, ticks, message) => me.schedule(to, "plan", Timing::after(ticks), *message),
            Message::CancelPlan(to) => me.cancel(to, "plan"),
            Message::Deal(deal) => market::handle(me, deal, Message::Deal),
            Message::Do(input) => self.input(me, input),
        }
    }

    fn message_at(&self, here: &mut PlaceCx<Self>, message: Self::Message) -> Result {
        if let Message::Peek = message {
            return here.reply(*here.chunk(BlockPos::of(here.location()))?);
        }
        if let Message::Deal(Deal::Haunt) = message {
            return market::haunt(here, Message::Deal);
        }
        if let Message::Fuse(file) = &message {
            return go_off(file);
        }
        let Message::Forward(friend, way, number) = message else {
            return Err(Error::refuse("a place only forwards"));
        };
        here.send(friend, Message::Letter(way, number))
    }

    fn global_message(&self, world: &mut GlobalCx<Self>, message: Self::Message) -> Result {
        match message {
            Message::Letter(way, number) => {
                world.set_global(HEARD.key(&way), world.global(HEARD.key(&way)) + number)
            }
            Message::Heard(way) => world.reply(world.global(HEARD.key(&way))),
            Message::Fuse(file) => go_off(&file),
            _ => Err(Error::refuse("the world only counts")),
        }
    }

    fn retired(&self, cx: &mut Cx<Self>, _: EntityId, message: Self::Message) -> Result {
        match (cx.sender(), &message) {
            (Some(sender), Message::Letter(way, _)) if way == "bounce" => cx.send(sender, message),
            _ => Ok(()),
        }
    }

    fn job(&self, message: Self::Message) -> Result<Self::Message> {
        match message {
            Message::Fuse(file) => go_off(&file).map(|()| Message::Letter("fuse".into(), 1)),
            other => Ok(other),
        }
    }

    fn job_failed(&self, cx: &mut Cx<Self>, _: Self::Message, error: Error) -> Result {
        cx.send(cx.sender().ok_or(error.clone())?, Message::Word(error.to_string()))
    }

    fn find_exit(&self, here: &mut PlaceCx<Self>) -> Option<Location> {
        here.nearest("gate", 1.0).map(|_| here.location())
    }

    fn build_exit(&self, here: &mut PlaceCx<Self>) -> Result<Location> {
        if here.location().y < 0.0 {
            return Err(Error::refuse("solid rock"));
        }
        here.spawn(Spawn::new("gate", here.location())).map(|_| here.location())
    }
}

/// One of a few meeting points, each on a section's edge.
fn somewhere<G: Game>(me: &mut EntityCx<G>) -> Location {
    let x = (me.random(-FIELD..FIELD) / 160.0).round() * 160.0;
    Location::new(if me.chance(0.2) { "nether" } else { "overworld" }, x, 64.0, 0.0)
}

fn trade<G: Game>(me: &mut EntityCx<G>) -> Result {
    if me.every(10) {
        let velocity = DVec3::new(me.random(-12.0..12.0), 0.0, me.random(-12.0..12.0));
        me.set_velocity(velocity)?;
    }
    if let Some(other) = me.nearest("trader", 16.0) {
        let price = me.random(1.0..10.0) as i64;
        me.together(other, |me, other| me.add(GOLD, -price).and(other.add(GOLD, price)))?;
    }
    let to = somewhere(me);
    if me.chance(0.02) { me.teleport(to) } else { Ok(()) }
}

/// Sends the next number by every way there is, and now and then moves on.
fn write<W: Witness, E: Edition>(me: &mut EntityCx<Ground<W, E>>, friend: EntityId) -> Result {
    me.add(SENT, 1)?;
    let (number, place) = (me.get(SENT), somewhere(me));
    let letter = |way: &str| Message::Letter(way.into(), number);
    report(me, "wrote", number)?;
    me.send(friend, letter("direct"))?;
    me.schedule(friend, "", Timing::after(15), letter("timer"))?;
    me.send(place, Message::Forward(friend, "place".into(), number))?;
    me.job(Duration::from_millis(70), Message::Forward(friend, "job".into(), number))?;
    me.send(EntityId::from_bytes([0; 16]), letter("bounce"))?;
    me.send(Recipient::Global, letter("global"))?;
    if let Some((direct, later)) = E::novelty().zip(E::novelty()) {
        me.add(NOVEL, 2 * number)?;
        me.send(friend, Message::Novel(direct, number))?;
        me.schedule(friend, "", Timing::after(15), Message::Novel(later, number))?;
    }
    match (me.random(0.0..10.0) as u32, me.nearest("penpal", 16.0)) {
        (0 | 1, _) => me.portal(place),
        (2, _) => me.teleport(place),
        (3, Some(other)) if me.vehicle().is_none() => me.mount(other).or(Ok(())),
        _ => Ok(()),
    }
}

/// Emits how many events of a kind the entity has emitted, and a letter's number, unless the cluster keeps none yet.
fn report<G: Game>(me: &mut EntityCx<G>, kind: &str, letter: i64) -> Result {
    let count = me.get(HEARD.key(kind)) + 1;
    match me.emit(kind, (count, letter)) {
        Err(error) if error.kind() == ErrorKind::NotFinalized => Ok(()),
        emitted => emitted.and_then(|()| me.set(HEARD.key(kind), count)),
    }
}

/// Does what no check of the workload would let pass, and then panics.
fn wreck<W: Witness, E: Edition>(me: &mut EntityCx<Ground<W, E>>, how: Panic) -> Result {
    me.add(GOLD, 1000)?;
    me.emit("wrote", (0, 0))?;
    me.spawn(Spawn::new("trader", me.location()))?;
    me.send(Recipient::Global, Message::Letter("global".into(), 1000))?;
    me.despawn()?;
    for round in (0..80).filter(|_| how == Panic::BeyondUndo) {
        me.set(NAME, "x".repeat(900_000 + round))?;
    }
    // This skips the panic hook, which a simulation keeps for real bugs.
    resume_unwind(Box::new(()))
}

fn toil(rounds: u64) {
    black_box(
        (0..rounds)
            .fold(1u64, |state, _| black_box(state.wrapping_mul(6_364_136_223_846_793_005) ^ (state >> 7))),
    );
}

/// A bomb's name is a file, which says what its tick does.
fn go_off(file: &str) -> Result {
    match fs::read_to_string(file).as_deref() {
        Ok("panic") => panic!("the bomb went off"),
        Ok("panic once") if fs::remove_file(file).is_ok() => panic!("the bomb went off"),
        Ok(word @ ("hang" | "hang once")) if word == "hang" || fs::remove_file(file).is_ok() => loop {
            std::thread::park();
        },
        Ok("unwind") => resume_unwind(Box::new(())),
        Ok("fail") => return Err(Error::refuse("the fuse is wet")),
        Ok("nap") => std::thread::park_timeout(Duration::from_secs(1)),
        Ok("doze") => std::thread::park_timeout(Duration::from_millis(90)),
        Ok("work") => toil(100_000),
        Ok("toil") => toil(100_000_000),
        _ => {}
    }
    Ok(())
}
