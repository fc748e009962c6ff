//! API keys, and the roles that they have.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

const SHORTEST: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Read,
    Write,
    Admin,
    Backup,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Read, Self::Write, Self::Admin, Self::Backup];

    pub fn name(self) -> &'static str {
        ["read", "write", "admin", "backup"][self as usize]
    }

    /// Whether this role may do all that another may.
    pub fn covers(self, other: Self) -> bool {
        self == other || matches!((self, other), (Self::Admin, _) | (Self::Write, Self::Read))
    }
}

/// Whoever has a key.
#[derive(Clone, Debug, PartialEq)]
pub struct Holder {
    pub role: Role,
    /// For the log. A key without one goes by its line.
    pub name: String,
}

/// The API keys, by their digests, so that the time of a lookup says nothing about a key.
#[derive(Default)]
pub struct Keys(BTreeMap<[u8; 32], Holder>);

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
                (Some(_), [_, key, ..]) if key.len() < SHORTEST || !key.is_ascii() => {
                    "a key is at least 16 ASCII characters, and comes before its name"
                }
                (Some(role), [_, key, name @ ..]) => {
                    let name = if name.is_empty() { format!("line {number}") } else { name.join(" ") };
                    match keys.insert(Sha256::digest(key).into(), Holder { role, name }) {
                        None => continue,
                        Some(_) => "this key is there twice",
                    }
                }
                _ => "write read, write, admin or backup, then the key, and then its name",
            };
            return Err(format!("line {number}: {why}"));
        }
        Ok(Self(keys))
    }

    pub fn holder(&self, key: &[u8]) -> Option<&Holder> {
        self.0.get::<[u8; 32]>(&Sha256::digest(key).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_names_its_line_and_not_its_key() {
        let keys = Keys::parse("# ours\r\n\r\n  Read\t0123456789abcdef # grafana\r\n").unwrap();
        assert_eq!(
            keys.holder(b"0123456789abcdef"),
            Some(&Holder { role: Role::Read, name: "line 3".into() })
        );
        assert_eq!(keys.holder(b"0123456789abcde"), None);
        let named = Keys::parse("backup 0123456789abcdef night  job # cron\r\n").unwrap();
        assert_eq!(named.holder(b"0123456789abcdef").unwrap().name, "night job");
        for wrong in ["root 0123456789abcdef", "read 0123", "0123456789abcdef", "write 0123456789abcdeX"] {
            let error = Keys::parse(&format!("admin 0123456789abcdeX\n{wrong}")).err().unwrap();
            assert!(error.starts_with("line 2: ") && !error.contains("0123"), "{error}");
        }
    }
}
