//! Typed forms of what is otherwise text: a class's name, a game's own type as an attribute, and a whole map.

use std::{marker::PhantomData, ops::Deref};

use marchland_shared::model::{Attributes, Kind, Thing, Value};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    AttrType, Result,
    attr::sealed,
    json::{json, lasting_json},
};

/// The name of a class. Make it a `const` reference, and use that wherever a class's name is asked for. A typo then
/// does not compile.
///
/// ```
/// # use marchland_node::game::*;
/// const WOLF: &Class = &Class::new("wolf");
/// fn is_hunted<G: Game>(me: &EntityCx<G>) -> bool {
///     !me.nearby(WOLF, 8.0).is_empty()
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Class(&'static str);

impl Class {
    /// A name is 1 to 32 letters, digits, `_` and `-`.
    pub const fn new(name: &'static str) -> Self {
        Self(name)
    }

    /// The [thing](super::Schema::thing) of this class that has a name.
    pub fn named(&self, name: &str) -> Thing {
        Thing::new(self.0, name)
    }
}

impl Deref for Class {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        self.0
    }
}

/// Any serde type as an attribute, or as an entry of a map. It is stored and sent as text that holds its JSON.
///
/// It reads as the type's default where it is absent. So does text that is not of the type, which is logged: use
/// [`migrate`](super::Game::migrate) when the type changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Json<T>(pub T);

impl<T: Serialize> From<Json<T>> for Value {
    fn from(Json(value): Json<T>) -> Self {
        Self::Text(json(&value).unwrap_or_default())
    }
}

impl<T: Serialize + DeserializeOwned + Default> AttrType for Json<T> {}

impl<T: Serialize + DeserializeOwned + Default> sealed::AttrType for Json<T> {
    const KIND: Option<Kind> = Some(Kind::Text);

    fn read(value: Option<&Value>) -> Self {
        let Some(Value::Text(text)) = value else { return Self::default() };
        Self(serde_json::from_str(text).unwrap_or_else(|error| {
            log_unreadable(std::any::type_name::<T>(), &error);
            T::default()
        }))
    }

    fn write(self) -> Result<Value> {
        lasting_json(&self.0).map(Value::Text)
    }
}

/// A hook may read the same value in every tick, so this logs ever more seldom.
#[cold]
fn log_unreadable(name: &str, error: &serde_json::Error) {
    static TIMES: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1);
    let times = TIMES.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    if times.is_power_of_two() {
        tracing::warn!(
            times,
            error = error.to_string(),
            "an attribute holds no `{name}`, and reads as the default"
        );
    }
}

/// All of a [`MapAttr`](super::MapAttr), to read.
pub struct MapView<'a, T>(Option<&'a Attributes>, PhantomData<fn() -> T>);

impl<'a, T: AttrType> MapView<'a, T> {
    pub(super) fn of(attribute: Option<&'a Value>) -> Self {
        Self(if let Some(Value::Map(map)) = attribute { Some(map) } else { None }, PhantomData)
    }

    /// How many keys it has.
    pub fn len(&self) -> usize {
        self.0.map_or(0, Attributes::len)
    }

    /// Whether it has no key.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The entry under a key, if there is one.
    pub fn get(&self, key: &str) -> Option<T> {
        Some(T::read(Some(self.0?.get(key)?)))
    }

    /// Its entries, in order of key.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&'a str, T)> + use<'a, T> {
        self.0.into_iter().flatten().map(|(key, value)| (key.as_str(), T::read(Some(value))))
    }
}
