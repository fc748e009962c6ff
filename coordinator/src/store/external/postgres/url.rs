//! Where a database is.

use std::{net::IpAddr, str::FromStr};

use marchland_shared::net::http2::root_cause;
use tokio_postgres::{Config, config::Host};

/// A URL that holds no password.
#[derive(Clone, Debug)]
pub struct PostgresUrl {
    pub(super) config: Config,
}

impl FromStr for PostgresUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let example = "write a URL such as postgres://marchland@db1:5432,db2:5432/world";
        if !text.starts_with("postgres://") && !text.starts_with("postgresql://") {
            return Err(example.into());
        }
        let config = Config::from_str(text).map_err(|error| format!("{}; {example}", root_cause(&error)))?;
        if config.get_password().is_some() {
            Err("the URL must not hold the password; put that in a file, and pass --store-password-file"
                .into())
        } else if config.get_hosts().is_empty() || config.get_user().is_none() {
            Err(format!("it needs a user and a host; {example}"))
        } else {
            Ok(Self { config })
        }
    }
}

impl PostgresUrl {
    /// Whether every host is this machine.
    pub fn is_local(&self) -> bool {
        let is_local = |host: &Host| match host {
            Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
            #[cfg(unix)]
            Host::Unix(_) => true,
        };
        self.config.get_hosts().iter().all(is_local)
            && self.config.get_hostaddrs().iter().all(IpAddr::is_loopback)
    }
}
