//! Worlds, blocks, chunks and sections. Every division rounds down.

use std::fmt;

use derive_more::Display;
use glam::DVec3;
use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};

use super::limits::NAME_BYTES;

const CHUNK_BLOCKS: f64 = 16.0;

/// A world's name, held inline so that locations and sections are `Copy`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorldName([u8; NAME_BYTES]);

impl WorldName {
    /// Where [things](super::Thing) are.
    pub const THINGS: Self = Self::new("(things)");

    /// Whether it is the global region's or the things', whose sections have no terrain and no neighbours.
    pub fn is_placeless(self) -> bool {
        self == Self::THINGS || self == Section::GLOBAL.world
    }

    /// A name that is too long becomes one that no game can declare, and is refused where used.
    pub const fn new(name: &str) -> Self {
        let name = if name.len() > NAME_BYTES { "(name too long)" } else { name };
        let mut bytes = [0; NAME_BYTES];
        bytes.split_at_mut(name.len()).0.copy_from_slice(name.as_bytes());
        Self(bytes)
    }

    pub fn of(location: &Location) -> Self {
        location.world
    }

    #[inline]
    pub fn at(self, position: DVec3) -> Location {
        Location { world: self, x: position.x, y: position.y, z: position.z }
    }

    pub fn as_str(&self) -> &str {
        let length = self.0.iter().position(|&byte| byte == 0).unwrap_or(NAME_BYTES);
        str::from_utf8(&self.0[..length]).expect("copied from a str")
    }
}

impl fmt::Display for WorldName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for WorldName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

impl<C> Encode<C> for WorldName {
    fn encode<W: encode::Write>(
        &self,
        to: &mut Encoder<W>,
        _: &mut C,
    ) -> Result<(), encode::Error<W::Error>> {
        to.str(self.as_str())?.ok()
    }
}

impl<C> Decode<'_, C> for WorldName {
    fn decode(from: &mut Decoder<'_>, _: &mut C) -> Result<Self, decode::Error> {
        from.str().map(Self::new)
    }
}

impl serde::Serialize for WorldName {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for WorldName {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from).map(|name| Self::new(&name))
    }
}

/// A point in a world, in blocks.
#[derive(Clone, Copy, Debug, Display, PartialEq, Encode, Decode, serde::Serialize, serde::Deserialize)]
#[display("{world} ({x:?}, {y:?}, {z:?})")]
pub struct Location {
    #[n(0)]
    world: WorldName,
    /// East.
    #[n(1)]
    pub x: f64,
    /// Up.
    #[n(2)]
    pub y: f64,
    /// South.
    #[n(3)]
    pub z: f64,
}

impl Location {
    /// A location. It is checked against the game's worlds and borders where it is used.
    pub const fn new(world: &str, x: f64, y: f64, z: f64) -> Self {
        Self { world: WorldName::new(world), x, y, z }
    }

    /// The name of its world.
    pub fn world(&self) -> &str {
        self.world.as_str()
    }

    /// Its coordinates.
    pub const fn position(&self) -> DVec3 {
        DVec3::new(self.x, self.y, self.z)
    }

    /// The location `offset` away from it, in the same world.
    pub fn offset(&self, offset: DVec3) -> Self {
        self.world.at(self.position() + offset)
    }
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[display("({x}, {z})")]
pub struct ChunkPos {
    #[n(0)]
    pub x: i32,
    #[n(1)]
    pub z: i32,
}

impl ChunkPos {
    /// The distance between two chunks, in chunks along the longer axis.
    pub fn distance(self, other: Self) -> u32 {
        self.x.abs_diff(other.x).max(self.z.abs_diff(other.z))
    }

    #[inline]
    pub fn of(position: DVec3) -> Self {
        // `floor` is a library call on the baseline x86-64, and this runs several times in each entity's tick.
        // A sum with this number has no room for a fraction, so its low bits are the nearest whole number.
        const ROUNDER: f64 = (3u64 << 51) as f64;
        let chunk = |block: f64| {
            let block = block.clamp(f64::from(i32::MIN) * CHUNK_BLOCKS, f64::from(i32::MAX) * CHUNK_BLOCKS);
            let nearest = block + ROUNDER;
            (nearest.to_bits().wrapping_sub((nearest - ROUNDER > block).into()) >> 4) as i32
        };
        Self { x: chunk(position.x), z: chunk(position.z) }
    }
}

/// A rectangle of chunks, both corners included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct ChunkRect {
    #[n(0)]
    pub min: ChunkPos,
    #[n(1)]
    pub max: ChunkPos,
}

impl ChunkRect {
    pub fn around(center: ChunkPos, radius: u32) -> Self {
        let corner = |by: i32| ChunkPos { x: center.x + by, z: center.z + by };
        Self { min: corner(-radius.cast_signed()), max: corner(radius.cast_signed()) }
    }

    pub fn grown(self, by: u32) -> Self {
        Self { min: Self::around(self.min, by).min, max: Self::around(self.max, by).max }
    }

    #[inline]
    pub fn contains(self, chunk: ChunkPos) -> bool {
        (self.min.x..=self.max.x).contains(&chunk.x) && (self.min.z..=self.max.z).contains(&chunk.z)
    }

    /// The chunks that are in both.
    pub fn overlap(self, other: Self) -> Option<Self> {
        let min = ChunkPos { x: self.min.x.max(other.min.x), z: self.min.z.max(other.min.z) };
        let max = ChunkPos { x: self.max.x.min(other.max.x), z: self.max.z.min(other.max.z) };
        (min.x <= max.x && min.z <= max.z).then_some(Self { min, max })
    }

    /// The chunks that are not in `other`, as up to four strips.
    pub fn without(self, other: Option<Self>) -> impl Iterator<Item = Self> {
        let strip = |x: (i32, i32), z: (i32, i32)| {
            let (min, max) = (ChunkPos { x: x.0, z: z.0 }, ChunkPos { x: x.1, z: z.1 });
            (min.x <= max.x && min.z <= max.z).then_some(Self { min, max })
        };
        let Self { min, max } = self;
        let strips = match other.and_then(|other| self.overlap(other)) {
            None => [Some(self), None, None, None],
            Some(hole) => [
                strip((min.x, hole.min.x - 1), (min.z, max.z)),
                strip((hole.max.x + 1, max.x), (min.z, max.z)),
                strip((hole.min.x, hole.max.x), (min.z, hole.min.z - 1)),
                strip((hole.min.x, hole.max.x), (hole.max.z + 1, max.z)),
            ],
        };
        strips.into_iter().flatten()
    }

    /// The chunks that hold a point within `radius` blocks of `center`, along each axis.
    #[inline]
    pub fn reaching(center: DVec3, radius: f64) -> Self {
        Self { min: ChunkPos::of(center - radius), max: ChunkPos::of(center + radius) }
    }

    #[inline]
    pub fn chunks(self) -> impl Iterator<Item = ChunkPos> {
        (self.min.x..=self.max.x).flat_map(move |x| (self.min.z..=self.max.z).map(move |z| ChunkPos { x, z }))
    }
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[display("({x}, {z})")]
pub struct SectionPos {
    #[n(0)]
    pub x: i32,
    #[n(1)]
    pub z: i32,
}

impl SectionPos {
    /// The Chebyshev distance.
    pub fn distance(self, other: Self) -> u32 {
        self.x.abs_diff(other.x).max(self.z.abs_diff(other.z))
    }

    /// This section and those at most `radius` from it.
    pub fn within(self, radius: i32) -> impl Iterator<Item = Self> {
        (self.x - radius..=self.x + radius)
            .flat_map(move |x| (self.z - radius..=self.z + radius).map(move |z| Self { x, z }))
    }
}

/// A section of one world: the unit of ownership.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[display("{world} {pos}")]
pub struct Section {
    #[n(0)]
    pub world: WorldName,
    #[n(1)]
    pub pos: SectionPos,
}

impl Section {
    /// The global region's, in a world that no game can declare.
    pub const GLOBAL: Self = Self { world: WorldName::new("(global)"), pos: SectionPos { x: 0, z: 0 } };
}

/// The side of a section, in chunks. Fixed when a cluster is created.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct SectionSize(#[n(0)] u16);

impl Default for SectionSize {
    fn default() -> Self {
        Self(16)
    }
}

impl std::str::FromStr for SectionSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let chunks = text.parse().ok().filter(|chunks| (2..=128).contains(chunks));
        chunks.map(Self).ok_or("a section is 2 to 128 chunks wide")
    }
}

impl SectionSize {
    pub fn chunks(self) -> u16 {
        self.0
    }

    pub fn blocks(self) -> u32 {
        u32::from(self.0) * CHUNK_BLOCKS as u32
    }

    pub fn of_chunk(self, chunk: ChunkPos) -> SectionPos {
        let side = i32::from(self.0);
        SectionPos { x: chunk.x.div_euclid(side), z: chunk.z.div_euclid(side) }
    }

    pub fn of_location(self, location: &Location) -> Section {
        Section { world: location.world, pos: self.of_chunk(ChunkPos::of(location.position())) }
    }

    pub fn rect(self, pos: SectionPos) -> ChunkRect {
        let side = i32::from(self.0);
        let corner = |by: i32| ChunkPos { x: pos.x * side + by, z: pos.z * side + by };
        ChunkRect { min: corner(0), max: corner(side - 1) }
    }

    pub fn covering(self, rect: ChunkRect) -> impl Iterator<Item = SectionPos> {
        let (min, max) = (self.of_chunk(rect.min), self.of_chunk(rect.max));
        (min.x..=max.x).flat_map(move |x| (min.z..=max.z).map(move |z| SectionPos { x, z }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_strips_of_a_rectangle_hold_each_chunk_that_another_lacks_once() {
        let rect = ChunkRect::around(ChunkPos { x: 0, z: 0 }, 2);
        for other in
            rect.grown(3).chunks().flat_map(|at| [0, 2, 4].map(|radius| ChunkRect::around(at, radius)))
        {
            let mut chunks: Vec<_> = rect.without(Some(other)).flat_map(ChunkRect::chunks).collect();
            chunks.sort();
            assert_eq!(chunks, rect.chunks().filter(|chunk| !other.contains(*chunk)).collect::<Vec<_>>());
        }
    }

    #[test]
    fn negative_coordinates_round_down() {
        let section = |x| SectionSize::default().of_location(&Location::new("w", x, 0.0, 0.0)).pos.x;
        assert_eq!([-256.5, -256.0, -5e-324, -0.0, 255.9, 256.0].map(section), [-2, -1, -1, 0, 0, 1]);
    }

    #[test]
    fn a_chunk_is_the_floor_of_a_sixteenth_however_far_out() {
        let edges = [0.5, 15.5, 16.0, 17.0, 3e7, 34_359_738_352.0, 34_359_738_368.0, 1e300, f64::INFINITY];
        for x in edges.into_iter().flat_map(|x| [x, -x]).flat_map(|x| [x.next_down(), x, x.next_up()]) {
            assert_eq!(ChunkPos::of(DVec3::splat(x)).x, (x / 16.0).floor() as i32, "{x}");
        }
    }

    #[test]
    fn a_name_that_is_too_long_matches_no_shorter_one() {
        let longest = "w".repeat(NAME_BYTES);
        assert_eq!(WorldName::new(&longest).as_str(), longest);
        assert_ne!(WorldName::new(&format!("{longest}w")), WorldName::new(&longest));
    }
}
