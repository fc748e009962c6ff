//! A game with walls, things, topics and instances.

use marchland::{Character, Class, Index, Json, Table, Topic};

use super::*;

pub const FOLK: &Class = &Class::new("folk");
pub const GHOST: &Class = &Class::new("ghost");
pub const GUILD: &Class = &Class::new("guild");
pub const FRIEND: Attr<Option<EntityId>> = Attr::new("friend");
pub const HOME: Attr<Option<Location>> = Attr::new("home");
pub const ORDER: Attr<Json<Order>> = Attr::new("order");
pub const BAG: MapAttr<i64> = MapAttr::new("bag");
pub const MEMBERS: Table<Member, String> = Table::new("members", |member| member.name.clone());
pub const BY_SCORE: Index<Member, i64> = MEMBERS.index("by_score", |member| member.score);
pub const BY_LENGTH: Index<Member, (usize, i64)> = MEMBERS.index("by_length", |it| (it.name.len(), it.score));
pub const CHAT: Topic<String> = Topic::new("chat");

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Order {
    #[default]
    Rest,
    Hunt {
        prey: EntityId,
        patience: f64,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub score: i64,
}

#[derive(Serialize, Deserialize)]
pub enum Say {
    /// Logged, with its sender.
    Note(String),
    Gold(i64),
    /// Answered with a note.
    Ping,
    Refuse,
    /// The API may not send this.
    Secret,
}

/// Version 2 adds an index. Every tile with an x of 110 is a wall.
pub struct Town(pub u32);

pub fn say(text: &str) -> Say {
    Say::Note(text.into())
}

pub fn diary(world: &mut TestWorld<Town>, id: EntityId) -> String {
    world.with(id, |me| me.get(LOG))
}

impl Game for Town {
    type Chunk = Tiles<u8>;
    type Input = ();
    type Message = Say;

    fn declare(&self, schema: &mut Schema) {
        schema.game("town", self.0).world("overworld").world_within("caves", 1000.0).topic(CHAT);
        schema.solid(|tile: &u8| *tile == 1).globals().attr(LOG, String::new());
        schema.class(FOLK).attr(GOLD, 0).attr(LOG, String::new()).map(BAG);
        schema
            .class(GHOST)
            .extends(FOLK)
            .collides(false)
            .attr(FRIEND, None)
            .attr(HOME, None)
            .attr(ORDER, Json::default());
        schema.player("player", WEST).extends(FOLK);
        let guild = schema.thing(GUILD).extends(FOLK).table(MEMBERS).index(BY_SCORE);
        (self.0 > 1).then(|| guild.index(BY_LENGTH));
    }

    fn generate(&self, cx: &mut Generate<Self>) -> Tiles<u8> {
        let corner = cx.corner();
        if cx.center().declared_world() == "caves" && (corner.x, corner.z) == (96, 96) {
            cx.spawn(Spawn::new(GHOST, cx.center()).load_radius(1));
        }
        Tiles::from_fn(|at| if corner.x + at.x == 110 { 1 } else { cx.random(2.0..200.0) as u8 })
    }

    fn accepts_from_api(&self, message: &Say) -> bool {
        !matches!(message, Say::Secret)
    }

    fn message(&self, me: &mut EntityCx<Self>, message: Say) -> Result {
        match message {
            Say::Note(text) => me.set(LOG, me.get(LOG) + &text),
            Say::Gold(gold) => me.add(GOLD, gold).and_then(|()| me.reply(me.get(GOLD))),
            Say::Ping => me.send(me.sender().ok_or(Error::refuse("nobody pinged"))?, say("pong ")),
            Say::Refuse => Err(Error::refuse("no")),
            Say::Secret => me.add(GOLD, 1000),
        }
    }

    fn retired(&self, cx: &mut Cx<Self>, _: EntityId, _: Say) -> Result {
        match cx.sender() {
            Some(Recipient::Thing(_)) | None => Ok(()),
            Some(sender) => cx.send(sender, say("retired ")),
        }
    }

    fn job_failed(&self, cx: &mut Cx<Self>, _: Say, error: Error) -> Result {
        cx.send(Recipient::Global, Say::Note(error.to_string()))
    }

    fn global_message(&self, world: &mut GlobalCx<Self>, message: Say) -> Result {
        let Say::Note(text) = message else { return Err(Error::refuse("it takes only notes")) };
        world.set_global(LOG, world.global(LOG) + &text)
    }

    fn found(&self, me: &mut EntityCx<Self>, _: Say, characters: Vec<Character>) -> Result {
        let mut found: Vec<_> = characters
            .iter()
            .map(|it| format!("{} {} {}", it.account, it.is_online, it.location.x))
            .collect();
        found.sort();
        me.set(LOG, found.join(", "))
    }

    fn disconnected(&self, me: &mut EntityCx<Self>) -> Result {
        me.set(LOG, me.get(LOG) + "gone ").and(me.set_velocity(DVec3::ZERO))
    }
}
