//! Someone who asks to play.

use std::net::IpAddr;

use super::{Error, Result};

/// What [`Game::authenticate`](super::Game::authenticate) is asked about.
pub struct Login {
    pub(crate) account: String,
    pub(crate) secret: String,
    pub(crate) address: IpAddr,
    pub(crate) guests: bool,
}

impl Login {
    /// The account that the client claims: 1 to 128 bytes, and no control characters.
    pub fn account(&self) -> &str {
        &self.account
    }

    /// Its proof, such as a password or a ticket.
    pub fn secret(&self) -> &str {
        &self.secret
    }

    /// Where the connection comes from.
    pub fn address(&self) -> IpAddr {
        self.address
    }

    pub(super) fn unchecked(&self) -> Result<String> {
        let allowed = self.guests || self.address.to_canonical().is_loopback();
        let refusal =
            || Error::refuse("this game checks no logins, so it takes them from its own machine alone");
        allowed.then(|| self.account.clone()).ok_or_else(refusal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_no_hook_only_loopback_is_let_in_unless_the_game_takes_guests() {
        let let_in = |guests, from: &str| {
            let address = from.parse().unwrap();
            Login { account: "ada".into(), secret: String::new(), address, guests }.unchecked().is_ok()
        };
        let addresses = ["127.0.0.1", "::1", "::ffff:127.0.0.1", "192.0.2.1", "2001:db8::1"];
        assert_eq!(addresses.map(|from| let_in(false, from)), [true, true, true, false, false]);
        assert_eq!(addresses.map(|from| let_in(true, from)), [true; 5]);
    }
}
