//! API keys, and the roles that they have.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

const SHORTEST: usize = 16;

/// Each role may do all that the roles before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Read,
    Write,
    Admin,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Read, Self::Write, Self::Admin];

    pub fn name(self) -> &'static str {
        ["read", "write", "admin"][self as usize]
    }
}

/// The API keys, by their digests, so that the time of a lookup says nothing about a key.
#[derive(Default)]
pub struct Keys(BTreeMap<[u8; 32], Role>);

impl Keys {
    /// An error never quotes the line.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut keys = BTreeMap::new();
        for (number, line) in (1..).zip(text.lines()) {
            let words: Vec<_> = line.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
            let role = Role::ALL
                .into_iter()
                .find(|role| words.first().is_some_and(|word| word.eq_ignore_ascii_case(role.name())));
            let why = match (role, &words[..]) {
                (_, []) => continue,
                (Some(_), [_, key]) if key.len() < SHORTEST || !key.is_ascii() => {
                    "a key is at least 16 ASCII characters"
                }
                (Some(role), [_, key]) if keys.insert(Sha256::digest(key).into(), role).is_none() => continue,
                (Some(_), [_, _]) => "this key is there twice",
                _ => "write read, write or admin, and then the key",
            };
            return Err(format!("line {number}: {why}"));
        }
        Ok(Self(keys))
    }

    pub fn role(&self, key: &[u8]) -> Option<Role> {
        self.0.get::<[u8; 32]>(&Sha256::digest(key).into()).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_names_its_line_and_not_its_key() {
        let keys = Keys::parse("# ours\r\n\r\n  Read\t0123456789abcdef # grafana\r\n").unwrap();
        assert_eq!((keys.role(b"0123456789abcdef"), keys.role(b"0123456789abcde")), (Some(Role::Read), None));
        for wrong in ["root 0123456789abcdef", "read 0123", "0123456789abcdef", "write 0123456789abcdeX"] {
            let error = Keys::parse(&format!("admin 0123456789abcdeX\n{wrong}")).err().unwrap();
            assert!(error.starts_with("line 2: ") && !error.contains("0123"), "{error}");
        }
    }
}
