//! A region's sections, in a form that is cheap to copy, change and compare.

use std::{collections::BTreeMap, sync::Arc};

use itertools::{EitherOrBoth, Itertools};
use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};

use crate::model::{SectionPos, Token};

/// A region's right to one section.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Grant {
    #[n(0)]
    pub token: Token,
    #[n(1)]
    pub active: bool,
}

/// Sections with their new grants, in order. `None` is for a section that the region no longer has.
pub type GrantChanges = Vec<(SectionPos, Option<Grant>)>;

/// An ordered map from sections to grants. Copies share each column until one of them changes it, so a small change
/// to a region of n sections costs about √n.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grants {
    /// By x, and then by z. No column is empty.
    columns: BTreeMap<i32, Arc<BTreeMap<i32, Grant>>>,
    len: usize,
}

impl Grants {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// How many sections have this x.
    pub fn column_len(&self, x: i32) -> usize {
        self.columns.get(&x).map_or(0, |column| column.len())
    }

    pub fn get(&self, pos: SectionPos) -> Option<Grant> {
        self.columns.get(&pos.x)?.get(&pos.z).copied()
    }

    pub fn contains(&self, pos: SectionPos) -> bool {
        self.get(pos).is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (SectionPos, Grant)> {
        self.columns
            .iter()
            .flat_map(|(&x, column)| column.iter().map(move |(&z, &grant)| (SectionPos { x, z }, grant)))
    }

    pub fn positions(&self) -> impl Iterator<Item = SectionPos> {
        self.iter().map(|(pos, _)| pos)
    }

    /// `None` removes the section.
    pub fn set(&mut self, pos: SectionPos, grant: Option<Grant>) {
        let old = self.get(pos);
        if old == grant {
            return;
        }
        self.len = self.len + usize::from(grant.is_some()) - usize::from(old.is_some());
        let column = Arc::make_mut(self.columns.entry(pos.x).or_default());
        match grant {
            Some(grant) => column.insert(pos.z, grant),
            None => column.remove(&pos.z),
        };
        if column.is_empty() {
            self.columns.remove(&pos.x);
        }
    }

    /// Changes a section's grant, if the region has that section.
    pub fn edit(&mut self, pos: SectionPos, change: impl FnOnce(&mut Grant)) {
        if let Some(mut grant) = self.get(pos) {
            change(&mut grant);
            self.set(pos, Some(grant));
        }
    }

    pub fn set_every_token(&mut self, token: Token) {
        let grants = self.columns.values_mut().flat_map(|column| Arc::make_mut(column).values_mut());
        grants.for_each(|grant| grant.token = token);
    }

    /// What turns `old` into this. Columns that the two share are not looked at.
    pub fn changes_since(&self, old: &Self) -> GrantChanges {
        let mut changes = Vec::new();
        for pair in self.columns.iter().merge_join_by(&old.columns, |new, old| new.0.cmp(old.0)) {
            if matches!(pair, EitherOrBoth::Both(new, old) if Arc::ptr_eq(new.1, old.1)) {
                continue;
            }
            let x = *pair.clone().reduce(|new, _| new).0;
            let (new, old) = pair.left_and_right();
            let [new, old] = [new, old].map(|side| side.into_iter().flat_map(|(_, column)| column.iter()));
            changes.extend(new.merge_join_by(old, |new, old| new.0.cmp(old.0)).filter_map(
                |pair| match pair {
                    EitherOrBoth::Both(new, old) if new == old => None,
                    EitherOrBoth::Both((&z, &grant), _) | EitherOrBoth::Left((&z, &grant)) => {
                        Some((SectionPos { x, z }, Some(grant)))
                    }
                    EitherOrBoth::Right((&z, _)) => Some((SectionPos { x, z }, None)),
                },
            ));
        }
        changes
    }
}

impl FromIterator<(SectionPos, Grant)> for Grants {
    fn from_iter<I: IntoIterator<Item = (SectionPos, Grant)>>(sections: I) -> Self {
        let mut grants = Self::default();
        sections.into_iter().for_each(|(pos, grant)| grants.set(pos, Some(grant)));
        grants
    }
}

/// It encodes as a plain map from sections to grants.
impl<C> Encode<C> for Grants {
    fn encode<W: encode::Write>(
        &self,
        to: &mut Encoder<W>,
        _: &mut C,
    ) -> Result<(), encode::Error<W::Error>> {
        to.map(self.len as u64)?;
        self.iter().try_for_each(|(pos, grant)| to.encode(pos)?.encode(grant)?.ok())
    }
}

impl<C> Decode<'_, C> for Grants {
    fn decode(from: &mut Decoder<'_>, _: &mut C) -> Result<Self, decode::Error> {
        from.map_iter()?.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire;

    #[test]
    fn it_acts_and_encodes_as_a_plain_map_and_its_changes_lead_from_one_copy_to_the_next() {
        let (mut grants, mut plain, mut follower) = (Grants::default(), BTreeMap::new(), Grants::default());
        for round in 0..200u64 {
            let before = grants.clone();
            for step in round * 3..round * 3 + 3 {
                let pos = SectionPos { x: (step * 7 % 5) as i32 - 2, z: (step * 11 % 3) as i32 };
                let grant =
                    (step % 7 > 3).then_some(Grant { token: Token(step / 40), active: step % 2 == 0 });
                grants.set(pos, grant);
                plain.remove(&pos);
                plain.extend(grant.map(|grant| (pos, grant)));
            }
            let changes = grants.changes_since(&before);
            assert!(changes.iter().all(|(pos, grant)| before.get(*pos) != *grant));
            changes.into_iter().for_each(|(pos, grant)| follower.set(pos, grant));
            assert_eq!((&follower, wire::encode(&grants)), (&grants, wire::encode(&plain)));
            assert_eq!(wire::decode::<Grants>(&wire::encode(&plain)).unwrap(), grants);
        }
    }
}
