//! The flags of the commands about places, entities and tickets.

use clap::{ArgGroup, Args, Subcommand, value_parser};
use marchland_shared::model::EntityId;

#[derive(Args)]
pub struct Limit {
    /// The most to list
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    limit: u32,
}

impl Limit {
    pub fn get(&self) -> usize {
        self.limit as usize
    }
}

#[derive(Args)]
pub struct OwnerArgs {
    /// In blocks
    #[arg(allow_negative_numbers = true, value_parser = coordinate)]
    pub x: f64,
    #[arg(allow_negative_numbers = true, value_parser = coordinate)]
    pub z: f64,
}

#[derive(Args, Clone, Copy)]
pub struct Point {
    /// In blocks
    #[arg(allow_negative_numbers = true, value_parser = coordinate)]
    pub x: f64,
    #[arg(allow_negative_numbers = true, value_parser = coordinate)]
    pub y: f64,
    #[arg(allow_negative_numbers = true, value_parser = coordinate)]
    pub z: f64,
}

fn coordinate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|blocks: &f64| blocks.is_finite()).ok_or("a coordinate is a finite number")
}

#[derive(Args)]
pub struct SpawnArgs {
    /// One of the game's classes
    pub class: String,
    #[command(flatten)]
    pub at: Point,
    /// An attribute, such as gold=5 or inventory.wood=3. May be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub set: Vec<(String, String)>,
    /// Keep the chunks within this many of the entity's own loaded
    #[arg(long, value_name = "CHUNKS", default_value_t = 0)]
    pub load_radius: u32,
    /// The entity that it rides
    #[arg(long, value_name = "ID")]
    pub vehicle: Option<String>,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write NAME=VALUE")
}

#[derive(Args)]
pub struct EntityArgs {
    /// The entity's UUID
    pub id: String,
}

#[derive(Args)]
pub struct TeleportArgs {
    /// The entity's UUID
    pub id: String,
    #[command(flatten)]
    pub to: Point,
    /// Take a rider off its vehicle
    #[arg(long)]
    pub dismount: bool,
}

#[derive(Args)]
pub struct EntitiesArgs {
    /// Only this class, and those that extend it
    #[arg(long)]
    pub class: Option<String>,
    /// Only those within RADIUS blocks of a point
    #[arg(long, num_args = 4, value_names = ["X", "Y", "Z", "RADIUS"], allow_negative_numbers = true, value_parser = coordinate, action = clap::ArgAction::Set)]
    pub near: Option<Vec<f64>>,
    #[command(flatten)]
    pub limit: Limit,
}

#[derive(Args)]
#[command(group = ArgGroup::new("changes").args(["set", "remove", "add"]).required(true).multiple(true))]
pub struct UpdateArgs {
    /// The entity's UUID
    pub id: String,
    /// An attribute, such as gold=5 or inventory.wood=3. May be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub set: Vec<(String, String)>,
    /// A map's key to remove, such as inventory.wood, or an attribute to reset. May be repeated
    #[arg(long, value_name = "PATH")]
    pub remove: Vec<String>,
    /// Add to a number as it is at that moment, such as gold=-5. May be repeated
    #[arg(long, value_name = "NAME=AMOUNT", value_parser = assignment)]
    pub add: Vec<(String, String)>,
    /// Refuse unless the entity is at this version
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub expected_version: Option<u64>,
}

#[derive(Args)]
pub struct SendArgs {
    /// An entity's UUID, a thing as CLASS/NAME, a point as X,Y,Z, or the word global
    #[arg(allow_hyphen_values = true, value_parser = addressee)]
    pub to: Addressee,
    /// The message, as JSON
    #[arg(value_name = "JSON", allow_negative_numbers = true, value_parser = json)]
    pub message: String,
}

#[derive(Clone)]
pub enum Addressee {
    Entity(String),
    /// Its class and its name.
    Thing(String, String),
    Point(Point),
    Global,
}

fn addressee(text: &str) -> Result<Addressee, &'static str> {
    if let Some((class, name)) = text.split_once('/') {
        return Ok(Addressee::Thing(class.into(), name.into()));
    }
    match text.split(',').map(str::trim).collect::<Vec<_>>()[..] {
        ["global"] => Ok(Addressee::Global),
        [id] if id.parse::<EntityId>().is_ok() => Ok(Addressee::Entity(id.into())),
        [x, y, z] => Ok(Addressee::Point(Point { x: coordinate(x)?, y: coordinate(y)?, z: coordinate(z)? })),
        _ => Err("write an entity's UUID, CLASS/NAME, X,Y,Z or global"),
    }
}

fn json(text: &str) -> Result<String, String> {
    let checked = serde_json::from_str::<serde::de::IgnoredAny>(text);
    checked
        .map(|_| text.into())
        .map_err(|error| format!("it is not JSON ({error}); a bare word needs double quotes of its own"))
}

#[derive(Args)]
pub struct TicketsArgs {
    #[command(subcommand)]
    pub change: Option<TicketsChange>,
    #[command(flatten)]
    pub limit: Limit,
}

#[derive(Subcommand)]
pub enum TicketsChange {
    /// Keep a rectangle of chunks loaded. Both corners are included
    #[command(allow_negative_numbers = true)]
    Create {
        /// The ticket's id: any text
        id: String,
        /// In chunks, which are 16 blocks wide
        min_x: i32,
        min_z: i32,
        max_x: i32,
        max_z: i32,
        /// Have it end after this many ticks, of which there are 20 a second
        #[arg(long, value_name = "TICKS", value_parser = value_parser!(u64).range(1..))]
        ttl: Option<u64>,
        /// Load the terrain, and leave the entities dormant
        #[arg(long)]
        dormant: bool,
    },
    /// Delete one
    Delete {
        /// As the list shows it
        id: String,
    },
}
