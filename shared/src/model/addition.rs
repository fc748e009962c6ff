//! Adding to a number within an entity's attributes, whatever it is at that moment.

use std::{collections::BTreeMap, fmt::Display};

use minicbor::{Decode, Encode};

use super::{Attributes, Class, EntityRecord, Kind, Reason, Refusal, Value, limits};

#[derive(Clone, Debug, Encode, Decode)]
pub struct Addition {
    #[n(0)]
    pub attribute: String,
    /// The keys that lead from a map attribute to the number, outermost first.
    #[n(1)]
    pub keys: Vec<String>,
    #[n(2)]
    pub amount: Amount,
}

/// What to add, and the least that the sum may be.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub enum Amount {
    #[n(0)]
    Int(#[n(0)] i64, #[n(1)] Option<i64>),
    /// Both are finite.
    #[n(1)]
    Float(#[n(0)] f64, #[n(1)] Option<f64>),
}

impl Amount {
    fn zero(self) -> Value {
        match self {
            Self::Int(..) => Value::Int(0),
            Self::Float(..) => Value::Float(0.0),
        }
    }
}

impl Addition {
    /// Refuses what no entity of the class could take.
    pub fn check(&self, class: &Class) -> Result<(), Refusal> {
        let (name, attribute) = (&self.attribute, class.attribute(&self.attribute)?);
        if self.keys.len() > limits::VALUE_DEPTH {
            let why = format!("attribute {name:?} would be nested more than {} deep", limits::VALUE_DEPTH);
            return Err(Reason::OverLimit.because(why));
        }
        let within = |inner, key: &String| BTreeMap::from([(key.clone(), inner)]).into();
        attribute.check(name, &self.keys.iter().rev().fold(self.amount.zero(), within))
    }

    /// Makes all the additions in order, or none.
    pub fn apply_all(
        additions: &[Self],
        class: &Class,
        mut entity: EntityRecord,
    ) -> Result<EntityRecord, Refusal> {
        if additions.is_empty() {
            return Ok(entity);
        }
        for addition in additions {
            addition.check(class)?;
            addition.apply(&mut entity.attributes)?;
        }
        entity.check_size()?;
        Ok(entity)
    }

    fn apply(&self, attributes: &mut Attributes) -> Result<(), Refusal> {
        let (mut map, mut name) = (attributes, &self.attribute);
        for key in &self.keys {
            match map.entry(name.clone()).or_insert_with(|| BTreeMap::new().into()) {
                Value::Map(inner) => (map, name) = (inner, key),
                other => return Err(self.mistyped(name, other, Kind::Map)),
            }
        }
        match (map.entry(name.clone()).or_insert_with(|| self.amount.zero()), self.amount) {
            (Value::Int(number), Amount::Int(by, floor)) => {
                *number = self.allow(number.checked_add(by), floor)?;
            }
            (Value::Float(number), Amount::Float(by, floor)) => {
                *number = self.allow(Some(*number + by).filter(|sum| sum.is_finite()), floor)?;
            }
            (other, amount) => return Err(self.mistyped(name, other, Kind::of(&amount.zero()))),
        }
        Ok(())
    }

    /// `sum` is `None` if it has overflowed.
    fn allow<T: PartialOrd + Display>(&self, sum: Option<T>, floor: Option<T>) -> Result<T, Refusal> {
        match (sum, floor) {
            (None, _) => Err(Reason::OverLimit.because(format!("{:?} would overflow", self.path()))),
            (Some(sum), Some(floor)) if sum < floor => Err(Reason::BelowFloor
                .because(format!("{:?} would be {sum}, and the floor is {floor}", self.path()))),
            (Some(sum), _) => Ok(sum),
        }
    }

    fn mistyped(&self, name: &str, found: &Value, needed: Kind) -> Refusal {
        let (path, found) = (self.path(), Kind::of(found));
        Reason::WrongType.because(format!("cannot add to {path:?}: {name:?} has type {found}, not {needed}"))
    }

    fn path(&self) -> String {
        [std::slice::from_ref(&self.attribute), &self.keys].concat().join(".")
    }
}
