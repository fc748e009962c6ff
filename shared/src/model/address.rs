//! Where a process listens.

use std::str::FromStr;

use derive_more::Display;
use minicbor::{Decode, Encode};
use tonic::codegen::http::uri::Authority;

/// `host:port`. A host name is looked up at every connection.
#[derive(Clone, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub struct Address(#[n(0)] String);

impl Address {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn host(&self) -> &str {
        self.0.rsplit_once(':').map_or("", |(host, _)| host)
    }

    /// Where this machine reaches a process of its own that listens here.
    pub fn on_loopback(&self) -> Self {
        match self.host() {
            "0.0.0.0" => Self(format!("127.0.0.1:{}", self.port())),
            "[::]" => Self(format!("[::1]:{}", self.port())),
            _ => self.clone(),
        }
    }

    pub fn port(&self) -> u16 {
        self.0.rsplit_once(':').and_then(|(_, port)| port.parse().ok()).unwrap_or_default()
    }

    pub fn with_port(&self, port: u16) -> Self {
        Self(format!("{}:{port}", self.host()))
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bare = text.trim().trim_start_matches("http://").trim_end_matches('/');
        match bare.parse::<Authority>() {
            Ok(it) if it.port().is_some() && !it.host().is_empty() && !bare.contains('@') => {
                Ok(Self(bare.into()))
            }
            _ => Err(format!("{text:?} is not an address; write HOST:PORT, such as 127.0.0.1:7400")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_people_write_them() {
        for text in ["db-1:7400", " db-1:7400 ", "http://db-1:7400/"] {
            assert_eq!(text.parse::<Address>().unwrap().as_str(), "db-1:7400");
        }
        assert_eq!("[::1]:7400".parse::<Address>().unwrap().with_port(1).as_str(), "[::1]:1");
        for text in ["", "db-1", ":7400", "db-1:70000", "a b:1", "https://db-1:7400", "me@db-1:1"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
