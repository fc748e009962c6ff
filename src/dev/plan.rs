//! Which processes `dev` runs, and with which flags.

use std::{ffi::OsString, fs, path::Path};

use anyhow::{Context, Result, anyhow, ensure};

use super::child::Role;
use crate::cli::{DevArgs, PacingArgs, StoreArgs};

pub struct Plan {
    pub coordinators: Vec<Role>,
    pub nodes: Vec<Role>,
    pub new_world: bool,
}

impl Plan {
    pub fn new(args: &DevArgs, data: &Path) -> Result<Self> {
        let (first, count) = (args.listen.port(), args.coordinator_count + args.node_count);
        ensure!(
            first > 0,
            "--listen needs a port other than 0, as the other processes take the ports after it"
        );
        let ports = count + args.node_count;
        first.checked_add(ports).with_context(|| format!("--listen needs {ports} ports from {first} on"))?;
        let address = |offset: u16| args.listen.with_port(first + offset);
        let directory = |id: u16| data.join(format!("coordinator-{id}"));

        ensure!(
            args.store.store.is_none() || args.data.is_some(),
            "a world in a database belongs to the cluster that began it, so pass --data to keep that cluster"
        );
        fs::create_dir_all(data)
            .map_err(|error| anyhow!("cannot use the data directory {}: {error}", data.display()))?;
        let stored = (1..).take_while(|id| directory(*id).exists()).count();
        ensure!(
            stored == 0 || stored == usize::from(args.coordinator_count),
            "the world in {} has {stored} coordinators; pass --coordinator-count {stored}, or another --data",
            data.display()
        );

        let each = |item: &dyn Fn(u16) -> String| {
            (0..args.coordinator_count).map(item).collect::<Vec<_>>().join(",")
        };
        let (peers, seeds) =
            (each(&|n| format!("{}={}", n + 1, address(n))), each(&|n| address(n).to_string()));
        let role = |title: String, offset: u16, flags: &[&str]| {
            let mut flags: Vec<_> = flags.iter().map(OsString::from).collect();
            flags.extend(args.insecure.then(|| "--insecure".into()));
            // Processes that listen everywhere reach each other on loopback.
            let reached = address(offset).on_loopback();
            flags.push(format!("--advertise={reached}").into());
            Role { title, address: address(offset), play: None, args: flags }
        };
        let coordinator = |id: u16| {
            let flags = ["coordinator", "--id", &id.to_string(), "--peers", &peers];
            let mut role = role(format!("coordinator {id}"), id - 1, &flags);
            role.args.extend(["--data".into(), directory(id).into()]);
            role.args.extend(args.section_size.map(|size| format!("--section-size={size}").into()));
            role.args.extend(args.jaeger_url.as_ref().map(|url| format!("--jaeger-url={url}").into()));
            role.args.extend(args.no_rebalance.then(|| "--no-rebalance".into()));
            role.args.push(format!("--lease={}", humantime::format_duration(args.lease.length)).into());
            let StoreArgs { store, database, event_retention, event_retention_size } = &args.store;
            role.args.extend(store.as_ref().map(|url| format!("--store={url}").into()));
            for (flag, path) in
                [("--store-password-file", &database.store_password_file), ("--store-ca", &database.store_ca)]
            {
                role.args.extend(path.iter().flat_map(|path| [flag.into(), path.into()]));
            }
            role.args.push(format!("--event-retention={event_retention}").into());
            role.args.push(format!("--event-retention-size={event_retention_size}").into());
            role
        };
        let node = |(offset, name): (u16, char)| {
            let mut role = role(
                format!("node {name}"),
                offset,
                &["node", "--name", &name.to_string(), "--coordinators", &seeds],
            );
            let PacingArgs {
                teleport_view_distance,
                view_restore_ticks,
                chunk_load_rate,
                chunk_send_rate,
                client_rate,
            } = args.pacing;
            let flags = [
                format!("--play-listen={}", role.play.insert(address(offset + args.node_count))),
                format!("--teleport-view-distance={teleport_view_distance}"),
                format!("--view-restore-ticks={view_restore_ticks}"),
                format!("--chunk-load-rate={chunk_load_rate}"),
                format!("--chunk-send-rate={chunk_send_rate}"),
                format!("--client-rate={client_rate}"),
                format!("--tiles={:?}", args.tiles).to_lowercase(),
            ];
            role.args.extend(flags.map(OsString::from));
            role
        };
        Ok(Self {
            coordinators: (1..=args.coordinator_count).map(coordinator).collect(),
            nodes: (args.coordinator_count..count).zip('a'..='z').map(node).collect(),
            new_world: stored == 0,
        })
    }
}
