//! Declaring a game's worlds and classes.

use std::{any::TypeId, collections::BTreeMap, time::Duration};

use marchland_shared::model::{
    Attribute, Attributes, Class, ClassSight, Location, Manifest, Value, World, WorldName, limits,
};

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Attr, AttrType, BlockPos, Index, Local, MapAttr, Spawn, Table, Tiles, Topic,
    client_types::{self, ClientTypes},
    local::{Locals, Typed},
    table::Indexes,
};
use crate::state::{ClassLayout, Terrain, Walls, hash};

/// Half of the side of an entity's body, in blocks.
const DEFAULT_BODY: f64 = 0.25;

/// A global that every game has. It is `"clear"` until the game sets it.
pub const WEATHER: Attr<String> = Attr::new("weather");
/// A global that every game has, for rules that change while the world runs.
pub const RULES: MapAttr<Value> = MapAttr::new("rules");

/// What [`Game::declare`](super::Game::declare) fills in. Mistakes are reported when the game starts.
#[derive(Debug)]
pub struct Schema {
    name: String,
    version: u32,
    worlds: Vec<(String, f64)>,
    classes: Vec<ClassSchema>,
    reach: u32,
    globals: ClassSchema,
    pub(super) locals: Locals,
    pub(super) topics: Vec<&'static str>,
    pub(super) stages: u8,
    pub(super) seed: u64,
    pub(super) job_limit: Duration,
    pub(super) player: Option<Spawn>,
    pub(super) guests: bool,
    pub(super) client_types: ClientTypes,
    pub(super) page: &'static [(&'static str, &'static str)],
    /// With the type of chunk that it reads.
    pub(super) walls: Option<(TypeId, Walls)>,
}

/// A class that is being declared.
#[derive(Debug)]
pub struct ClassSchema {
    name: String,
    parent: Option<String>,
    attributes: Vec<(&'static str, Attribute)>,
    sight: ClassSight,
    ticks: Option<bool>,
    radius: Option<f64>,
    collides: Option<bool>,
    is_of_things: bool,
    tables: Vec<&'static str>,
    indexes: Indexes,
}

/// A mistake in a game's declaration.
#[derive(Debug, thiserror::Error)]
#[error("the game's declaration is wrong: {0}")]
pub struct SchemaError(pub(super) String);

macro_rules! ensure {
    ($holds:expr, $($why:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            return Err(SchemaError(format!($($why)*)));
        }
    };
}

impl Schema {
    pub(super) fn new() -> Self {
        let mut globals = ClassSchema::new("globals");
        globals.attr(WEATHER, "clear".into()).map(RULES);
        let (name, worlds, classes, locals) = Default::default();
        Self {
            name,
            version: 0,
            worlds,
            classes,
            reach: 16,
            globals,
            locals,
            topics: Vec::new(),
            stages: 0,
            seed: 0,
            job_limit: Duration::from_secs(300),
            player: None,
            guests: false,
            client_types: ClientTypes::default(),
            page: &[],
            walls: None,
        }
    }

    /// Names the game. Raise `version` whenever the declaration changes: a later version keeps every
    /// world and class, and [migrates](super::Game::migrate) the attributes that it changes.
    pub fn game(&mut self, name: &str, version: u32) -> &mut Self {
        (self.name, self.version) = (name.into(), version);
        self
    }

    /// Adds a world with its border at 30,000,000 blocks. The first world is the default one.
    pub fn world(&mut self, name: &str) -> &mut Self {
        self.world_within(name, 30_000_000.0)
    }

    /// Adds a world in which no coordinate is further than `border` blocks from 0.
    pub fn world_within(&mut self, name: &str, border: f64) -> &mut Self {
        self.worlds.push((name.into(), border));
        self
    }

    /// How far an entity's logic can see and act, in blocks: 16 by default, and at most half a section.
    pub fn reach(&mut self, blocks: u32) -> &mut Self {
        self.reach = blocks;
        self
    }

    /// Adds a class.
    pub fn class(&mut self, name: &str) -> &mut ClassSchema {
        self.classes.push_mut(ClassSchema::new(name))
    }

    /// Adds a class of *things*: entities that have a name and no place, such as guilds, parties or markets.
    ///
    /// The first message for a [`Thing`](marchland_shared::model::Thing) makes it. It has attributes, tasks and
    /// [tables](ClassSchema::table), and never ticks. While it is in use it runs on some node, and otherwise it is only stored.
    pub fn thing(&mut self, name: &str) -> &mut ClassSchema {
        let class = self.class(name);
        class.is_of_things = true;
        class
    }

    /// Adds the class of players' characters, which are created at `home`. Without one, nobody can play.
    pub fn player(&mut self, class: &str, home: Location) -> &mut ClassSchema {
        self.player = Some(Spawn::new(class, home));
        self.class(class)
    }

    /// Lets anyone, from anywhere, play as any account, unless the game has its own
    /// [`authenticate`](super::Game::authenticate).
    pub fn guests(&mut self) -> &mut Self {
        self.guests = true;
        self
    }

    /// Serves a web client on each play port. Each file is a name and its text, and `index.html` is at `/`.
    /// It may load nothing from elsewhere, and no inline script or style. Its scripts can import `./marchland.js`, which is the
    /// TypeScript client.
    pub fn page(&mut self, files: &'static [(&'static str, &'static str)]) -> &mut Self {
        self.page = files;
        self
    }

    /// Names the game's `Input`, which derives `schemars::JsonSchema`, so that `generate typescript` writes its type.
    pub fn inputs<T: JsonSchema>(&mut self) -> &mut Self {
        self.client_types.inputs = Some(client_types::as_read::<T>);
        self
    }

    /// The same for what the game tells and publishes to players.
    pub fn notices<T: JsonSchema>(&mut self) -> &mut Self {
        self.client_types.notices = Some(client_types::as_written::<T>);
        self
    }

    /// Adds a topic, with all of its [keys](Topic::key).
    pub fn topic<T>(&mut self, topic: Topic<T>) -> &mut Self {
        self.topics.push(topic.name);
        self
    }

    /// The game's own globals, declared like the attributes of a class.
    pub fn globals(&mut self) -> &mut ClassSchema {
        &mut self.globals
    }

    /// Adds a value that each region has one of.
    ///
    /// `merge` joins those of two regions. `split` is given a value and the share of the land that
    /// leaves, from 0 to 1, and returns what stays and what leaves.
    pub fn local<T: AttrType + 'static>(
        &mut self,
        key: Local<T>,
        merge: fn(T, T) -> T,
        split: fn(T, f64) -> (T, T),
    ) -> &mut Self {
        self.locals.insert(key.name, Box::new(Typed(merge, split)));
        self
    }

    /// Generates each chunk in this many stages, at most 8, with randomness from `seed`. The default is
    /// one stage and the seed 0, or no generation if the game's `Chunk` is `()`.
    pub fn generation(&mut self, stages: u8, seed: u64) -> &mut Self {
        (self.stages, self.seed) = (stages, seed);
        self
    }

    /// Says which tiles are solid, for a game whose `Chunk` is [`Tiles`]. An entity that moves by its velocity then stops
    /// at those and slides along them, and moves at most the game's reach in a tick. A panic in `is_solid` restarts the region.
    pub fn solid<T: 'static>(&mut self, is_solid: fn(&T) -> bool) -> &mut Self {
        let is_solid = Box::new(move |chunk: &Terrain, [x, z]: [i32; 2]| {
            chunk.downcast_ref::<Tiles<T>>().is_some_and(|tiles| is_solid(&tiles[BlockPos::new(x, 0, z)]))
        });
        self.walls = Some((TypeId::of::<Tiles<T>>(), Walls { is_solid, longest_step: 0.0 }));
        self
    }

    /// How long a [job](super::Game::job) may run before it has [failed](super::Game::job_failed): from 1 s
    /// to a day, and 5 minutes by default.
    pub fn job_limit(&mut self, limit: Duration) -> &mut Self {
        self.job_limit = limit;
        self
    }

    pub(super) fn finish(&self) -> Result<Manifest, SchemaError> {
        ensure!((1..=86_400).contains(&self.job_limit.as_secs()), "the job limit is not from 1 s to a day");
        ensure!(!self.name.is_empty(), "it has no name; call schema.game(name, version)");
        ensure!(!self.worlds.is_empty(), "it has no world; call schema.world(name)");
        ensure!(self.stages <= 8, "generation has {} stages, and the limit is 8", self.stages);
        check_names("local", self.locals.keys().copied())?;
        check_names("topic", self.topics.iter().copied())?;
        check_names("game", [self.name.as_str()])?;
        check_names("world", self.worlds.iter().map(|(name, _)| name.as_str()))?;
        check_names("class", self.classes.iter().map(|class| class.name.as_str()))?;
        let mut worlds = Vec::new();
        for (name, border) in &self.worlds {
            ensure!(
                (1.0..=limits::BORDER).contains(border),
                "the border of {name:?} is not from 1 to 1,000,000,000"
            );
            worlds.push(World { name: WorldName::new(name), border: *border });
        }
        let classes = self.classes.iter().map(|class| Ok((class.name.clone(), self.flatten(class)?)));
        let classes = classes.collect::<Result<_, _>>()?;
        let globals = self.flatten(&self.globals)?;
        Ok(Manifest {
            globals,
            name: self.name.clone(),
            version: self.version,
            default_world: worlds[0].name,
            worlds,
            classes,
            reach: self.reach,
        })
    }

    pub(super) fn take_indexes(&mut self) -> Indexes {
        let mut all = Indexes::default();
        self.classes.iter_mut().for_each(|class| all.append(&mut class.indexes));
        all
    }

    /// A class with the settings that are not stored. Each is the class's own, or its nearest ancestor's.
    pub(super) fn layout_of(&self, class: &Class) -> ClassLayout {
        let names = std::iter::once(&class.name).chain(&class.ancestors);
        let lineage = names.filter_map(|name| self.classes.iter().find(|it| it.name == *name));
        let sight = ClassSight {
            within: lineage.clone().find_map(|it| it.sight.within),
            every: lineage.clone().find_map(|it| it.sight.every),
        };
        let mut layout = ClassLayout::new(class.clone());
        (layout.sight, layout.ticks) = (sight, lineage.clone().find_map(|it| it.ticks).unwrap_or(true));
        let tables = lineage.clone().flat_map(|it| &it.tables).copied();
        layout.tables = lineage.clone().next().is_some_and(|own| own.is_of_things).then(|| tables.collect());
        let collides = lineage.clone().find_map(|it| it.collides).unwrap_or(true);
        layout.body = collides.then(|| lineage.clone().find_map(|it| it.radius).unwrap_or(DEFAULT_BODY));
        layout
    }

    fn flatten(&self, class: &ClassSchema) -> Result<Class, SchemaError> {
        let (name, mut lineage) = (&class.name, vec![class]);
        while let Some(parent) = &lineage[lineage.len() - 1].parent {
            ensure!(lineage.iter().all(|known| known.name != *parent), "class {name:?} extends itself");
            let found = self.classes.iter().find(|class| class.name == *parent);
            lineage.push(found.ok_or_else(|| {
                SchemaError(format!("class {name:?} extends {parent:?}, which is not declared"))
            })?);
        }
        ensure!(
            class.sight.every.is_none_or(|ticks| (1..=200).contains(&ticks)),
            "`seen_every` of class {name:?} is not from 1 to 200 ticks"
        );
        ensure!(
            class.radius.is_none_or(|radius| (0.0..=2.0).contains(&radius)),
            "the radius of class {name:?} is not from 0 to 2 blocks"
        );
        let tables = || lineage.iter().flat_map(|it| &it.tables).copied();
        ensure!(
            class.is_of_things || tables().next().is_none(),
            "class {name:?} has tables, and is not of things"
        );
        check_names("table", tables())?;
        for (table, index) in class.indexes.names() {
            check_names("index", [index])?;
            ensure!(
                tables().any(|it| it == table),
                "class {name:?} has the index {index:?} without its table"
            );
        }
        let mut attributes = BTreeMap::<String, Attribute>::new();
        for ancestor in lineage.iter().rev() {
            check_names("attribute", ancestor.attributes.iter().map(|(name, _)| *name))?;
            for (attribute, declared) in &ancestor.attributes {
                // A class may change an inherited default, but not its type.
                let checked =
                    attributes.get(*attribute).unwrap_or(declared).check(attribute, &declared.default);
                checked.map_err(|refusal| SchemaError(format!("in class {name:?}, {refusal}")))?;
                attributes.insert((*attribute).into(), declared.clone());
            }
        }
        check_names("attribute", attributes.keys().map(String::as_str))?;
        let ancestors = lineage[1..].iter().map(|ancestor| ancestor.name.clone()).collect();
        Ok(Class { name: name.clone(), ancestors, attributes })
    }
}

fn check_names<'a>(what: &str, names: impl IntoIterator<Item = &'a str>) -> Result<(), SchemaError> {
    let mut hashes = BTreeMap::new();
    for name in names {
        let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        ensure!(
            plain && (1..=limits::NAME_BYTES).contains(&name.len()),
            "{what} {name:?} is not 1 to 32 letters, digits, _ and -"
        );
        if let Some(other) = hashes.insert(hash(name), name) {
            ensure!(other != name, "{what} {name:?} is declared twice");
            return Err(SchemaError(format!("{what} {name:?} has the same hash as {other:?}; rename one")));
        }
    }
    Ok(())
}

impl ClassSchema {
    fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            parent: None,
            attributes: Vec::new(),
            sight: ClassSight::default(),
            ticks: None,
            radius: None,
            collides: None,
            is_of_things: false,
            tables: Vec::new(),
            indexes: Indexes::default(),
        }
    }

    /// Shows its entities only to players whose own chunk is within this many of theirs. A class that extends this one
    /// inherits that.
    pub fn seen_within(&mut self, chunks: u32) -> &mut Self {
        self.sight.within = Some(chunks);
        self
    }

    /// Corrects where a client has one of its entities at most once in this many ticks, up to 200. In between, the
    /// client moves it by its last velocity. This is inherited too, and applies from version 3 of the protocol.
    pub fn seen_every(&mut self, ticks: u32) -> &mut Self {
        self.sight.every = Some(ticks);
        self
    }

    /// Whether [`Game::tick`](super::Game::tick) runs for its entities, as it does by default. Without it they still
    /// move by their velocity, take messages and run tasks. This is inherited.
    ///
    /// Turn it off for scenery, chests and dropped items: a region in which nothing acts costs almost nothing.
    pub fn ticks(&mut self, ticks: bool) -> &mut Self {
        self.ticks = Some(ticks);
        self
    }

    /// How far its entities keep from [solid](Schema::solid) tiles: from 0 to 2 blocks, and 0.25 by default. A body is a
    /// square of twice this side. This is inherited.
    pub fn radius(&mut self, blocks: f64) -> &mut Self {
        self.radius = Some(blocks);
        self
    }

    /// Whether solid tiles stop its entities, as they do by default. This is inherited.
    pub fn collides(&mut self, collides: bool) -> &mut Self {
        self.collides = Some(collides);
        self
    }

    /// Inherits another class's attributes. An entity of this class also counts as one of that.
    pub fn extends(&mut self, parent: &str) -> &mut Self {
        self.parent = Some(parent.into());
        self
    }

    /// Adds an attribute, or gives an inherited one another default.
    pub fn attr<T: AttrType>(&mut self, attr: Attr<T>, default: T) -> &mut Self {
        self.attributes.push((
            attr.0.text,
            Attribute {
                default: default.into(),
                entries: None,
                private: false,
                hidden: false,
                volatile: false,
            },
        ));
        self
    }

    /// Adds a map, empty by default.
    pub fn map<T: AttrType>(&mut self, map: MapAttr<T>) -> &mut Self {
        let default = Value::Map(Attributes::new());
        self.attributes.push((
            map.0.text,
            Attribute { default, entries: T::KIND, private: false, hidden: false, volatile: false },
        ));
        self
    }

    /// Gives each thing of the class a table of its own.
    pub fn table<R, K>(&mut self, table: Table<R, K>) -> &mut Self {
        self.tables.push(table.name);
        self
    }

    /// Adds an index to one of its tables.
    pub fn index<R: DeserializeOwned + 'static, K: Serialize + 'static>(
        &mut self,
        index: Index<R, K>,
    ) -> &mut Self {
        self.indexes.add(index);
        self
    }

    /// Keeps the attribute that was added last for the entity's own player and for backends.
    pub fn private(&mut self) -> &mut Self {
        self.mark(|attribute| attribute.private = true)
    }

    /// Keeps the attribute that was added last for the game's logic alone. The API neither shows nor sets it.
    pub fn hidden(&mut self) -> &mut Self {
        self.mark(|attribute| attribute.hidden = true)
    }

    /// Saves the attribute that was added last with motion, every 5 s, instead of at once. Use it for
    /// what changes all the time and can bear to be taken back.
    pub fn volatile(&mut self) -> &mut Self {
        self.mark(|attribute| attribute.volatile = true)
    }

    fn mark(&mut self, mark: impl FnOnce(&mut Attribute)) -> &mut Self {
        if let Some((_, attribute)) = self.attributes.last_mut() {
            mark(attribute);
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HP: Attr<i64> = Attr::new("hp");

    fn declared(declare: impl FnOnce(&mut Schema)) -> Result<Manifest, String> {
        let mut schema = Schema::new();
        declare(schema.game("test", 1).world("overworld"));
        schema.finish().map_err(|error| error.0)
    }

    #[test]
    fn a_class_inherits_attributes_and_may_change_their_defaults() {
        let manifest = declared(|g| {
            g.class("pup").extends("wolf");
            g.class("wolf").extends("living").attr(HP, 8);
            g.class("living").attr(HP, 20);
        });
        let pup = &manifest.unwrap().classes["pup"];
        assert_eq!(pup.ancestors, ["wolf", "living"]);
        assert_eq!(pup.attributes["hp"].default, Value::Int(8));
    }

    #[test]
    fn each_mistake_in_a_declaration_is_named() {
        let mistake = |declare: fn(&mut Schema)| declared(declare).unwrap_err();
        assert_eq!(mistake(|g| _ = g.world("overworld")), "world \"overworld\" is declared twice");
        assert_eq!(mistake(|g| _ = g.class("a").extends("a")), "class \"a\" extends itself");
        assert_eq!(
            mistake(|g| _ = g.class("a").extends("b")),
            "class \"a\" extends \"b\", which is not declared"
        );
        assert_eq!(mistake(|g| _ = g.class("a.b")), "class \"a.b\" is not 1 to 32 letters, digits, _ and -");
        assert!(mistake(|g| _ = g.world_within("w", f64::NAN)).starts_with("the border of \"w\""));
        let retyped = mistake(|g| {
            g.class("a").attr(HP, 1);
            g.class("b").extends("a").attr(Attr::new("hp"), true);
        });
        assert_eq!(retyped, "in class \"b\", attribute \"hp\" has type int, not bool");
    }

    #[test]
    fn only_a_later_version_may_differ_and_it_keeps_every_class() {
        let first = declared(|g| _ = g.class("wolf").attr(HP, 1)).unwrap();
        let conflict = |declare: fn(&mut Schema)| first.conflict(&declared(declare).unwrap());
        assert_eq!(conflict(|g| _ = g.class("wolf").attr(HP, 1)), None);
        assert_eq!(conflict(|g| _ = g.game("test", 2).world("nether").class("wolf").attr(HP, 5)), None);
        assert!(
            conflict(|g| _ = g.world("nether").class("wolf").attr(HP, 1)).unwrap().contains("\"nether\"")
        );
        assert!(conflict(|g| _ = g.class("wolf")).unwrap().contains("\"hp\""));
        assert!(conflict(|g| _ = g.game("test", 2)).unwrap().contains("\"wolf\""));
        assert!(conflict(|g| _ = g.game("other", 1)).unwrap().contains("\"other\""));
    }
}
