//! What a game declares, and the checks that follow from it.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};

use super::{
    Attributes, ChunkPos, EntityId, EntityRecord, Kind, Location, Reason, Refusal, Value, WorldName,
    declared_world, limits, value,
};

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Manifest {
    #[n(0)]
    pub name: String,
    #[n(1)]
    pub version: u32,
    #[n(2)]
    pub default_world: WorldName,
    #[n(3)]
    pub worlds: Vec<World>,
    #[n(4)]
    pub classes: BTreeMap<String, Class>,
    /// How far an entity's logic sees and acts, in blocks.
    #[n(5)]
    pub reach: u32,
    /// The keys of the global region.
    #[cbor(n(6), default)]
    pub globals: Class,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct World {
    #[n(0)]
    pub name: WorldName,
    #[n(1)]
    pub border: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Class {
    #[n(0)]
    pub name: String,
    /// The classes that this one extends, its parent first.
    #[n(1)]
    pub ancestors: Vec<String>,
    /// Inherited ones too.
    #[n(2)]
    pub attributes: BTreeMap<String, Attribute>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Attribute {
    /// The value that a new entity has. Its type is the attribute's type.
    #[n(0)]
    pub default: Value,
    /// The type of a map's values, unless any will do.
    #[n(1)]
    pub entries: Option<Kind>,
    #[n(2)]
    pub private: bool,
    /// Only the game's logic sees the attribute.
    #[cbor(n(3), default)]
    pub hidden: bool,
    /// Saved with motion, not with durable changes.
    #[cbor(n(4), default)]
    pub volatile: bool,
}

impl Manifest {
    /// A declared world, or what an instance of one is if it exists.
    pub fn world(&self, name: &str) -> Result<World, Refusal> {
        let declared = declared_world(name);
        let world = self.worlds.iter().find(|world| world.name.as_str() == declared);
        world.map(|world| World { name: WorldName::new(name), ..*world }).ok_or_else(|| {
            let known = listed(self.worlds.iter().map(|world| world.name.as_str()));
            Reason::UnknownWorld.because(format!("unknown world {name:?}; the game has {known}"))
        })
    }

    pub fn class(&self, name: &str) -> Result<&Class, Refusal> {
        self.classes.get(name).ok_or_else(|| {
            let known = listed(self.classes.keys().map(String::as_str));
            Reason::UnknownClass.because(format!("unknown class {name:?}; the game has {known}"))
        })
    }

    pub fn check_location(&self, location: &Location) -> Result<(), Refusal> {
        let world = self.world(location.world())?;
        if !location.position().is_finite() {
            return Err(Reason::NotFinite.because(format!("{location} has a coordinate that is not finite")));
        }
        if !world.contains(location) {
            return Err(world.outside(location));
        }
        Ok(())
    }

    /// A new entity, with defaults for the attributes that are not given.
    pub fn create(
        &self,
        id: EntityId,
        class: &str,
        location: Location,
        attributes: Attributes,
        load_radius: u32,
    ) -> Result<EntityRecord, Refusal> {
        self.class(class).and_then(|_| self.check_location(&location))?;
        self.create_anywhere(id, class, location, attributes, load_radius)
    }

    /// [`Self::create`] with no check of the location.
    pub fn create_anywhere(
        &self,
        id: EntityId,
        class: &str,
        location: Location,
        attributes: Attributes,
        load_radius: u32,
    ) -> Result<EntityRecord, Refusal> {
        let class = self.class(class)?;
        if load_radius > limits::LOAD_RADIUS {
            let limit = limits::LOAD_RADIUS;
            return Err(
                Reason::OverLimit.because(format!("load_radius is {load_radius}, and the limit is {limit}"))
            );
        }
        let blank = EntityRecord {
            id,
            class: class.name.clone(),
            location,
            velocity: [0.0; 3],
            facing: None,
            attributes: Attributes::new(),
            version: 0,
            vehicle: None,
            load_radius,
            game_version: self.version,
            extras: None,
        };
        class.updated(blank, &[], attributes)
    }

    /// The first thing that keeps `new` from running a world made by this game.
    /// The same version must be identical. A later one keeps every world and class, and may change the rest.
    pub fn conflict(&self, new: &Self) -> Option<String> {
        if new.name != self.name {
            return Some(format!("the world is of the game {:?}, not {:?}", self.name, new.name));
        }
        if new.version < self.version {
            return Some(format!("the world is at version {}, which is after {}", self.version, new.version));
        }
        if new.default_world != self.default_world {
            return Some(format!(
                "the default world is {:?}, not {:?}",
                self.default_world, new.default_world
            ));
        }
        let later = new.version > self.version;
        if let Some(part) =
            self.first_missing_from(new).or_else(|| self.first_changed_in(new).filter(|_| !later))
        {
            return Some(format!("{part} is missing or differs from the world's"));
        }
        let added = new
            .first_missing_from(self)
            .or_else(|| new.first_changed_in(self))
            .or_else(|| (new != self).then(|| "a reach, a default, a flag or a global".into()));
        added.filter(|_| !later).map(|part| format!("{part} is new: raise the game's version"))
    }

    /// Whether nodes of this version can go on beside those of `new`, and after them.
    pub fn is_only_added_to_by(&self, new: &Self) -> bool {
        self.first_changed_in(new).is_none() && self.globals.first_changed_in(&new.globals).is_none()
    }

    /// Whether `running` may take over a world that this game made and a backup carried.
    pub fn check_heir(&self, running: &Self) -> Result<(), Refusal> {
        let Some(conflict) = self.conflict(running) else { return Ok(()) };
        let why = format!("the nodes' game does not fit the backup's: {conflict}");
        Err(Reason::GameConflict.because(why))
    }

    fn first_missing_from(&self, other: &Self) -> Option<String> {
        if let Some(world) = self.worlds.iter().find(|world| !other.worlds.contains(world)) {
            return Some(format!("world {:?} with its border at {}", world.name, world.border));
        }
        self.classes
            .keys()
            .find(|name| !other.classes.contains_key(*name))
            .map(|name| format!("class {name:?}"))
    }

    /// The first attribute that `other` has dropped or given another type.
    pub fn first_changed_in(&self, other: &Self) -> Option<String> {
        self.classes.values().find_map(|class| class.first_changed_in(other.classes.get(&class.name)?))
    }
}

impl World {
    pub fn contains(&self, location: &Location) -> bool {
        location.position().to_array().iter().all(|coordinate| coordinate.abs() <= self.border)
    }

    pub fn check_chunk(&self, chunk: ChunkPos) -> Result<(), Refusal> {
        let corner = |sign: f64| ChunkPos::of(glam::DVec3::splat(sign * self.border)).x;
        let inside = corner(-1.0)..=corner(1.0);
        if inside.contains(&chunk.x) && inside.contains(&chunk.z) {
            return Ok(());
        }
        Err(self.outside(format_args!("chunk {chunk}")))
    }

    fn outside(&self, what: impl std::fmt::Display) -> Refusal {
        Reason::OutsideBorder
            .because(format!("{what} is outside the border, which is at {} blocks", self.border))
    }
}

impl Attribute {
    pub fn check(&self, name: &str, value: &Value) -> Result<(), Refusal> {
        expect(Kind::of(&self.default), value, "attribute", name)?;
        match value {
            Value::Map(map) => map.values().try_for_each(|entry| self.check_entry(name, entry)),
            _ => value::check(name, value, 0),
        }
    }

    /// Checks the value under one key of a map.
    pub fn check_entry(&self, name: &str, entry: &Value) -> Result<(), Refusal> {
        self.entries.map_or(Ok(()), |kind| expect(kind, entry, "an entry of", name))?;
        value::check(name, entry, 1)
    }
}

fn expect(kind: Kind, value: &Value, what: &str, name: &str) -> Result<(), Refusal> {
    match Kind::of(value) {
        given if given == kind => Ok(()),
        given => Err(Reason::WrongType.because(format!("{what} {name:?} has type {kind}, not {given}"))),
    }
}

impl Class {
    fn first_changed_in(&self, other: &Self) -> Option<String> {
        let types = |attribute: &Attribute| (Kind::of(&attribute.default), attribute.entries);
        let mut attributes = self.attributes.iter();
        let (name, ours) =
            attributes.find(|(name, ours)| other.attributes.get(*name).map(types) != Some(types(ours)))?;
        Some(format!("attribute {name:?} ({}) of class {:?}", Kind::of(&ours.default), self.name))
    }
    #[inline]
    pub fn is(&self, name: &str) -> bool {
        // Names are short, and a call to `memcmp` costs more than comparing them here.
        let same =
            |own: &String| own.len() == name.len() && own.bytes().zip(name.bytes()).all(|(a, b)| a == b);
        same(&self.name) || self.ancestors.iter().any(same)
    }

    pub fn attribute(&self, name: &str) -> Result<&Attribute, Refusal> {
        self.attributes.get(name).ok_or_else(|| self.unknown(name))
    }

    /// To callers, a hidden attribute does not exist.
    pub fn check_visible<'a>(&self, paths: impl IntoIterator<Item = &'a String>) -> Result<(), Refusal> {
        let mut names = paths.into_iter().filter_map(|path| path.split('.').next());
        names.find(|name| self.is_hidden(name)).map_or(Ok(()), |name| Err(self.unknown(name)))
    }

    pub fn is_hidden(&self, name: &str) -> bool {
        self.attributes.get(name).is_some_and(|attribute| attribute.hidden)
    }

    fn unknown(&self, name: &str) -> Refusal {
        let known = listed(self.attributes.keys().map(String::as_str).filter(|name| !self.is_hidden(name)));
        Reason::UnknownAttribute
            .because(format!("unknown attribute {name:?}; class {:?} has {known}", self.name))
    }

    /// The next version of `entity`: `remove` is applied first, and then `patch`.
    pub fn updated(
        &self,
        mut entity: EntityRecord,
        remove: &[String],
        patch: Attributes,
    ) -> Result<EntityRecord, Refusal> {
        for path in remove {
            let name = path.split_once('.').map_or(path.as_str(), |(name, _)| name);
            if Kind::of(&self.attribute(name)?.default) != Kind::Map && name != path {
                return Err(
                    Reason::WrongType.because(format!("cannot remove {path:?}: {name:?} is not a map"))
                );
            }
            value::remove(&mut entity.attributes, path);
        }
        patch.iter().try_for_each(|(name, value)| self.attribute(name)?.check(name, value))?;
        for (name, attribute) in &self.attributes {
            if !entity.attributes.contains_key(name) {
                entity.attributes.insert(name.clone(), attribute.default.clone());
            }
        }
        value::merge(&mut entity.attributes, patch);
        entity.check_size()?;
        entity.version += 1;
        Ok(entity)
    }
}

fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}
