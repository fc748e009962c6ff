//! Typed names for attributes.

use std::marker::PhantomData;

use marchland_shared::model::{EntityId, Kind, Location, Value};

use super::error::Result;
use crate::state::{AttrName, Path};

pub(crate) mod sealed {
    use super::{Kind, Path, Result, Value};

    pub trait AttrType: Sized + Into<Value> {
        /// `None` if it can hold a value of any kind.
        #[doc(hidden)]
        const KIND: Option<Kind>;

        /// Zero or empty for a value that is absent.
        #[doc(hidden)]
        fn read(value: Option<&Value>) -> Self;

        /// Unlike `into`, this fails for a value that would not read back.
        #[doc(hidden)]
        #[inline]
        fn write(self) -> Result<Value> {
            Ok(self.into())
        }
    }

    pub trait Number: Sized {
        #[doc(hidden)]
        fn plus(self, other: Self) -> Option<Self>;
    }

    pub trait Field {
        #[doc(hidden)]
        fn path(&self) -> Path<'_>;
    }
}

/// A type that an attribute can have: `bool`, `i64`, `f64`, `String`, `Vec<u8>`, `Vec<Value>`, `Option<EntityId>`,
/// `Option<Location>`, or any serde type in a [`Json`](super::Json). A map's entries can also be any [`Value`].
pub trait AttrType: sealed::AttrType {}

macro_rules! attr_types {
    ($($type:ty: $kind:ident,)*) => {$(
        impl AttrType for $type {}

        impl sealed::AttrType for $type {
            const KIND: Option<Kind> = Some(Kind::$kind);

            fn read(value: Option<&Value>) -> Self {
                if let Some(Value::$kind(inner)) = value { inner.clone() } else { Self::default() }
            }
        }
    )*};
}

attr_types! { bool: Bool, i64: Int, f64: Float, String: Text, Vec<u8>: Bytes, Vec<Value>: List, }

impl AttrType for Value {}

impl sealed::AttrType for Value {
    const KIND: Option<Kind> = None;

    fn read(value: Option<&Value>) -> Self {
        value.cloned().unwrap_or(Self::Bool(false))
    }
}

impl AttrType for Option<EntityId> {}

impl sealed::AttrType for Option<EntityId> {
    const KIND: Option<Kind> = Some(Kind::Text);

    fn read(value: Option<&Value>) -> Self {
        if let Some(Value::Text(id)) = value { id.parse().ok() } else { None }
    }
}

impl AttrType for Option<Location> {}

impl sealed::AttrType for Option<Location> {
    const KIND: Option<Kind> = Some(Kind::Map);

    fn read(value: Option<&Value>) -> Self {
        let Value::Map(map) = value? else { return None };
        let coordinate = |name| if let Value::Float(it) = map.get(name)? { Some(*it) } else { None };
        let Value::Text(world) = map.get("world")? else { return None };
        Some(Location::new(world, coordinate("x")?, coordinate("y")?, coordinate("z")?))
    }
}

/// `i64` or `f64`.
pub trait Number: AttrType + sealed::Number {}

impl Number for i64 {}

impl sealed::Number for i64 {
    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }
}

impl Number for f64 {}

impl sealed::Number for f64 {
    fn plus(self, other: Self) -> Option<Self> {
        Some(self + other)
    }
}

/// Something on an entity that holds one value: an [`Attr`], or one key of a [`MapAttr`].
pub trait Field: sealed::Field + Copy {
    /// The type of the value.
    type Type: AttrType;
}

/// The name of an attribute that holds a `T`. Make it a `const`.
#[derive(Debug)]
pub struct Attr<T>(pub(crate) AttrName, PhantomData<fn() -> T>);

/// The name of an attribute that holds `T`s by key. Make it a `const`.
#[derive(Debug)]
pub struct MapAttr<T>(pub(crate) AttrName, PhantomData<fn() -> T>);

/// One key of a [`MapAttr`].
#[derive(Debug)]
pub struct MapKey<'a, T>(AttrName, &'a str, PhantomData<fn() -> T>);

impl<T: AttrType> Attr<T> {
    /// A name is 1 to 32 letters, digits, `_` and `-`.
    pub const fn new(name: &'static str) -> Self {
        Self(AttrName::new(name), PhantomData)
    }
}

impl<T: AttrType> MapAttr<T> {
    /// A name is 1 to 32 letters, digits, `_` and `-`.
    pub const fn new(name: &'static str) -> Self {
        Self(AttrName::new(name), PhantomData)
    }

    pub(super) fn whole(self) -> Path<'static> {
        Path { name: self.0, key: None }
    }

    /// The entry under `key`.
    pub const fn key(self, key: &str) -> MapKey<'_, T> {
        MapKey(self.0, key, PhantomData)
    }
}

/// Deriving these would ask for `T: Copy`.
macro_rules! copy {
    ($($type:ty),*) => {$(
        impl<T> Clone for $type {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $type {}
    )*};
}

copy!(Attr<T>, MapAttr<T>, MapKey<'_, T>);

impl<T: AttrType> Field for Attr<T> {
    type Type = T;
}

impl<T> sealed::Field for Attr<T> {
    fn path(&self) -> Path<'_> {
        Path { name: self.0, key: None }
    }
}

impl<T: AttrType> Field for MapKey<'_, T> {
    type Type = T;
}

impl<T> sealed::Field for MapKey<'_, T> {
    fn path(&self) -> Path<'_> {
        Path { name: self.0, key: Some(self.1) }
    }
}
