//! One entity's attributes, in its class's slots.

use marchland_shared::model::{Attributes, Reason, Refusal, Value, limits, size_of_entry};

use super::{
    class::{ClassLayout, bit},
    names::AttrName,
};

/// An attribute, or one key of a map attribute.
#[derive(Clone, Copy, Debug)]
pub struct Path<'a> {
    pub name: AttrName,
    pub key: Option<&'a str>,
}

impl Path<'_> {
    /// The value at this path, given the value of the whole attribute.
    pub fn within(self, attribute: Option<&Value>) -> Option<&Value> {
        match (attribute?, self.key) {
            (Value::Map(map), Some(key)) => map.get(key),
            (_, Some(_)) => None,
            (value, None) => Some(value),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Attrs {
    slots: Box<[Value]>,
    /// Stored attributes that this version of the game does not declare. They are saved as they came.
    unknown: Option<Box<Attributes>>,
    size: usize,
    /// The [bits](bit) of the slots that have changed since players were last shown them.
    pub unshown: u64,
}

impl Attrs {
    pub fn new(class: &ClassLayout, mut named: Attributes) -> Self {
        let slot = |(name, attribute): &(String, marchland_shared::model::Attribute)| {
            named.remove(name).unwrap_or_else(|| attribute.default.clone())
        };
        let slots = class.slots.iter().map(slot).collect();
        let mut attrs =
            Self { slots, unknown: (!named.is_empty()).then(|| named.into()), size: 0, unshown: u64::MAX };
        attrs.size = limits::ENTITY_OVERHEAD
            + attrs.iter(class).map(|(name, value)| size_of_entry(name, value)).sum::<usize>();
        attrs
    }

    fn iter<'a>(&'a self, class: &'a ClassLayout) -> impl Iterator<Item = (&'a String, &'a Value)> {
        class
            .slots
            .iter()
            .map(|(name, _)| name)
            .zip(&self.slots)
            .chain(self.unknown.iter().flat_map(|it| it.iter()))
    }

    pub fn by_name(&self, class: &ClassLayout) -> Attributes {
        self.iter(class).map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn get(&self, class: &ClassLayout, path: Path) -> Option<&Value> {
        let Some(slot) = class.slot(path.name) else {
            class.names.check_attribute(path.name);
            return None;
        };
        path.within(self.slots.get(slot))
    }

    pub fn volatile(&self, class: &ClassLayout) -> Attributes {
        let slots = class.slots.iter().zip(&self.slots).filter(|((_, attribute), _)| attribute.volatile);
        slots.map(|((name, _), value)| (name.clone(), value.clone())).collect()
    }

    /// The public or the private ones among some slots.
    pub fn shown(&self, class: &ClassLayout, bits: u64, private: bool) -> Attributes {
        let slots = class.slots.iter().zip(&self.slots).enumerate().take_while(|_| bits != 0);
        let slots = slots
            .filter(|(slot, ((_, it), _))| bits & bit(*slot) != 0 && !it.hidden && it.private == private);
        slots.map(|(_, ((name, _), value))| (name.clone(), value.clone())).collect()
    }

    /// Sets a value and returns the old one. `None` removes a key, or resets an attribute.
    pub fn replace(
        &mut self,
        class: &ClassLayout,
        path: Path,
        value: Option<Value>,
    ) -> Result<Option<Value>, Refusal> {
        let name = path.name.text;
        let Some(slot) = class.slot(path.name) else { return class.declared.attribute(name).map(|_| None) };
        let attribute = &class.slots[slot].1;
        let value = value.or_else(|| path.key.is_none().then(|| attribute.default.clone()));
        match (&value, path.key) {
            (Some(entry), Some(_)) => attribute.check_entry(name, entry)?,
            (Some(value), None) => attribute.check(name, value)?,
            (None, _) => {}
        }
        limits::check_entity_size(self.size_with(class, path, value.as_ref()))?;
        if path.key.is_some() && !matches!(self.slots[slot], Value::Map(_)) {
            return Err(Reason::WrongType.because(format!("attribute {name:?} is not a map")));
        }
        self.unshown |= bit(slot);
        Ok(self.put(class, path, value))
    }

    /// Sets a value with no checks, and returns the old one. This is how a replacement is taken back.
    pub(super) fn put(&mut self, class: &ClassLayout, path: Path, value: Option<Value>) -> Option<Value> {
        self.size = self.size_with(class, path, value.as_ref());
        match (&mut self.slots[class.slot(path.name)?], path.key, value) {
            (Value::Map(map), Some(key), Some(entry)) => map.insert(key.into(), entry),
            (Value::Map(map), Some(key), None) => map.remove(key),
            (slot, _, value) => Some(std::mem::replace(slot, value?)),
        }
    }

    fn size_with(&self, class: &ClassLayout, path: Path, value: Option<&Value>) -> usize {
        let weigh = |value: Option<&Value>| {
            value.map_or(0, |value| size_of_entry(path.key.unwrap_or(path.name.text), value))
        };
        self.size - weigh(self.get(class, path)) + weigh(value)
    }
}
