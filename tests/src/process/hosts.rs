//! Hosts in network namespaces, on a bridge that is in a namespace too. Needs Linux, root and `ip`.

use std::process::Command;

use anyhow::{Result, ensure};

use super::NAMES;

/// Frames for this address reach nobody, so a link is cut as it would really be: in silence.
const NOWHERE: &str = "02:00:00:00:00:ff";

pub struct Hosts {
    prefix: String,
}

fn ip(line: &str) -> Result<()> {
    let output = Command::new("ip").args(line.split(' ')).output()?;
    ensure!(output.status.success(), "ip {line}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

impl Hosts {
    /// The address of the thread that has created them.
    pub const HUB: &str = "10.77.0.254";

    /// Moves the calling thread to a new network, which holds nothing but itself and these hosts.
    pub fn create() -> Result<Self> {
        #[cfg(target_os = "linux")]
        nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNET)?;
        let hosts = Self {
            prefix: format!(
                "marchland-{}-{}",
                std::process::id(),
                marchland_shared::system::env().random() as u16
            ),
        };
        ["link set lo up", "link add hub up type bridge", &format!("address add {}/24 dev hub", Self::HUB)]
            .into_iter()
            .try_for_each(ip)?;
        for name in NAMES {
            let space = hosts.space(name);
            ip(&format!("netns add {space}"))?;
            ip(&format!("link add to-{name} up master hub type veth peer name eth0 netns {space}"))?;
            let address = format!("address add {}/24 dev eth0", hosts.ip(name));
            [&address, "link set eth0 up", "link set lo up"]
                .into_iter()
                .try_for_each(|line| ip(&format!("-n {space} {line}")))?;
        }
        Ok(hosts)
    }

    fn space(&self, name: &str) -> String {
        format!("{}-{name}", self.prefix)
    }

    pub fn ip(&self, name: &str) -> String {
        format!("10.77.0.{}", 1 + NAMES.iter().position(|known| *known == name).expect("a known name"))
    }

    pub fn command(&self, name: &str, program: &str) -> Command {
        let mut command = Command::new("ip");
        command.args(["netns", "exec", &self.space(name), program]);
        command
    }

    /// Loses every packet that goes this one way.
    pub fn cut(&self, from: &str, to: &str) -> Result<()> {
        ip(&format!(
            "-n {} neighbour replace {} lladdr {NOWHERE} dev eth0 nud permanent",
            self.space(from),
            self.ip(to)
        ))
    }

    /// Takes a host off the bridge, so that every packet to it or from it is lost.
    pub fn unplug(&self, name: &str) -> Result<()> {
        ip(&format!("link set to-{name} nomaster"))
    }

    pub fn mend(&self, from: &str) -> Result<()> {
        ip(&format!("-n {} neighbour flush dev eth0 nud permanent", self.space(from)))
    }
}

impl Drop for Hosts {
    fn drop(&mut self) {
        NAMES.iter().for_each(|name| _ = ip(&format!("netns delete {}", self.space(name))));
    }
}
