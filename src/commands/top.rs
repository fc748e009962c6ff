//! `top`: the dashboard's figures in a terminal.

use std::time::Duration;

use anyhow::Result;
use console::Term;
use marchland_proto::v1;

use super::{
    cluster::coordinators,
    loads::{cores, load_table},
    session::{Session, table, words},
};

const EVERY: Duration = Duration::from_secs(1);
const TELEPORTS: usize = 3;

#[derive(serde::Serialize)]
struct Figures {
    status: v1::GetStatusResponse,
    loads: Vec<v1::RegionLoad>,
    teleports: Vec<v1::Teleport>,
}

impl Session {
    /// Shows the regions' load, again and again on a terminal, and once anywhere else.
    pub async fn top(&self) -> Result<()> {
        let (terminal, mut figures) = (Term::buffered_stdout(), Ok(self.figures().await?));
        if self.json || !terminal.is_term() {
            return self.print(&figures?, show);
        }
        loop {
            let ((rows, columns), text) =
                (terminal.size(), figures.as_ref().map_or_else(|error| format!("error: {error}"), show));
            terminal.clear_screen()?;
            for line in text.lines().take(usize::from(rows).saturating_sub(1)) {
                terminal.write_line(&console::truncate_str(line, columns.into(), ""))?;
            }
            terminal.flush()?;
            self.client.env.sleep(EVERY).await;
            figures = self.figures().await;
        }
    }

    async fn figures(&self) -> Result<Figures> {
        let status = self.client.status().await?;
        let loads = if status.stale { Vec::new() } else { self.loads().await?.loads };
        let (mut request, mut teleports) =
            (v1::ListRecentTeleportsRequest { page_size: 1000, ..Default::default() }, Vec::new());
        loop {
            let page = self.client.list_recent_teleports(request.clone()).await?;
            teleports.extend(page.teleports);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                return Ok(Figures {
                    status,
                    loads,
                    teleports: teleports.split_off(teleports.len().saturating_sub(TELEPORTS)),
                });
            }
        }
    }
}

fn show(Figures { status, loads, teleports }: &Figures) -> String {
    let node = |node: &v1::Node| {
        let own = || {
            loads.iter().filter(|load| load.region.as_ref().is_some_and(|region| region.node == node.name))
        };
        let busy = own().filter_map(|load| load.last_15_seconds).fold(0.0, |sum, window| sum + cores(window));
        let [entities, players] = [|it: &v1::RegionLoad| it.entities, |it: &v1::RegionLoad| it.players]
            .map(|count| own().map(count).sum::<u64>().to_string());
        [
            node.name.clone(),
            words(node.state().as_str_name()),
            node.region_count.to_string(),
            format!("{busy:.2}"),
            entities,
            players,
        ]
    };
    let place = |at: &Option<v1::Location>| {
        at.as_ref().map(|at| format!("{} {:.0}, {:.0}", at.world, at.x, at.z)).unwrap_or_default()
    };
    let teleport = |it: &v1::Teleport| [place(&it.origin), place(&it.destination), it.trace_id.clone()];
    let parts = [
        Some(coordinators(status)),
        status.stale.then(|| super::cluster::NO_QUORUM.into()),
        Some(table(
            ["NODE", "STATE", "REGIONS", "CORES", "ENTITIES", "PLAYERS"],
            status.nodes.iter().map(node),
        )),
        (!teleports.is_empty())
            .then(|| table(["TELEPORT FROM", "TO", "TRACE"], teleports.iter().rev().map(teleport))),
        (!loads.is_empty()).then(|| load_table(loads)),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}
