//! `dev`: a whole cluster of real processes on one machine.

mod child;
mod plan;

use std::{
    io::{self, Write},
    process::ExitStatus,
    time::Duration,
};

use anyhow::{Result, anyhow, bail, ensure};
use futures::{
    StreamExt, TryStreamExt,
    future::{join_all, select_all},
    stream,
};
use marchland_node::game::Rules;
use marchland_proto::v1;
use marchland_shared::{env::Env, public, system};

use self::{
    child::{Child, Role},
    plan::Plan,
};
use crate::{
    cli::{DEFAULT_ADDRESS, DevArgs},
    commands::Client,
    serve::{GUESTS, Listener, Signals},
};

const RESTART_AFTER: Duration = Duration::from_secs(1);
/// A coordinator takes a while to rebuild a large world.
const START_LIMIT: Duration = Duration::from_secs(300);
/// How long a child gets to stop. This is longer than a drain's own limit.
const STOP_LIMIT: Duration = Duration::from_secs(30);

/// A closed terminal must not keep `dev` from stopping its children.
macro_rules! say {
    ($($line:tt)*) => { _ = writeln!(io::stdout(), $($line)*) };
}

struct Cluster<'a> {
    env: Env,
    /// The coordinators first.
    running: Vec<(&'a Role, Child)>,
}

pub async fn run(args: DevArgs, rules: &Rules) -> Result<()> {
    let mut signals = Signals::new(false)?;
    let mut scratch = None;
    let data = match &args.data {
        Some(data) => data,
        None => scratch.insert(tempfile::tempdir()?).path(),
    };
    let plan = Plan::new(&args, data)?;
    let roles = || plan.coordinators.iter().chain(&plan.nodes);
    for address in roles().flat_map(|role| role.play.iter().chain([&role.address])) {
        Listener::bind(address, Listener::DEV, args.insecure).await?;
    }
    let env = system::env();
    let running = roles().map(|role| Ok((role, role.start(&env)?))).collect::<io::Result<_>>()?;
    let mut cluster = Cluster { env, running };
    let result = tokio::select! {
        () = signals.next() => Ok(()),
        result = cluster.serve(&args, &plan, rules) => result,
    };
    if result.is_ok() {
        say!("\nDraining. Press Ctrl-C again to stop at once.");
    }
    let stopped = tokio::select! {
        () = signals.next() => Err(anyhow!("interrupted while draining")),
        stopped = cluster.stop(plan.coordinators.len()) => stopped,
    };
    result.and(stopped)
}

impl Cluster<'_> {
    async fn serve(&mut self, args: &DevArgs, plan: &Plan, rules: &Rules) -> Result<()> {
        let env = self.env.clone();
        let client =
            Client::new(plan.coordinators.iter().map(|role| role.address.clone()).collect(), STOP_LIMIT);
        let ready = async {
            let joined = async {
                let all_there =
                    |status: v1::GetStatusResponse| !status.stale && status.nodes.len() == plan.nodes.len();
                while !client.status().await.is_ok_and(all_there) {
                    env.sleep(Duration::from_millis(50)).await;
                }
            };
            env.timeout(START_LIMIT, joined)
                .await
                .ok_or_else(|| anyhow!("the cluster did not form in time"))?;
            fill(&client, rules, if plan.new_world { args.bots } else { 0 }).await
        };
        let bots = tokio::select! {
            bots = ready => bots?,
            (at, how) = self.next_exit() => bail!("{} could not start ({how})", self.running[at].0.title),
        };
        self.greet(args, rules, bots);
        loop {
            let (at, how) = self.next_exit().await;
            let (role, child) = &mut self.running[at];
            env.sleep(RESTART_AFTER).await;
            *child = role.start(&env)?;
            say!("{} ended ({how}), and is running again with pid {}", role.title, child.pid);
        }
    }

    async fn next_exit(&mut self) -> (usize, String) {
        let (status, at, _) =
            select_all(self.running.iter_mut().map(|(_, child)| Box::pin(child.exited()))).await;
        (at, status.map_or_else(|error| error.to_string(), |status| status.to_string()))
    }

    fn greet(&self, args: &DevArgs, rules: &Rules, bots: usize) {
        for (role, child) in &self.running {
            say!("{:<14} {}  pid {}", role.title, role.address, child.pid);
        }
        let world = match &args.data {
            Some(data) => format!("The world is in {}", data.display()),
            None => "The world lasts until exit; --data DIR keeps it".into(),
        };
        let bots = if bots > 0 { format!(", with {bots} bots") } else { String::new() };
        say!("\nThe cluster is ready{bots}. {world}.\n\nDashboard  http://{}", args.listen);
        if let Some(play) =
            self.running.iter().find_map(|(role, _)| role.play.as_ref()).filter(|_| rules.has_players())
        {
            say!("Play       {}{play}", if rules.page.is_empty() { "" } else { "http://" });
            rules.guests.then(|| say!("           {GUESTS}"));
        }
        say!("\nIn another terminal, try:\n");
        let program = std::env::args_os().next().unwrap_or_default();
        let endpoint = match args.listen.as_str() {
            DEFAULT_ADDRESS => String::new(),
            other => format!(" --endpoint {other}"),
        };
        for command in ["status", "regions --watch", "owner 0 0"] {
            say!("  {} {command}{endpoint}", program.display());
        }
        say!("\nCtrl-C drains and stops it.");
    }

    /// Stops every child, the nodes first, since they commit through the coordinators.
    async fn stop(&mut self, coordinators: usize) -> Result<()> {
        let (coordinators, nodes) = self.running.split_at_mut(coordinators);
        let mut failed = Vec::new();
        for group in [nodes, coordinators] {
            let env = &self.env;
            let stop = |(role, child): &mut (&Role, Child)| child.dismiss().then(|| role.title.clone());
            let dismissed: Vec<_> = group.iter_mut().map(stop).collect();
            let exits =
                join_all(group.iter_mut().map(|(_, child)| env.timeout(STOP_LIMIT, child.exited()))).await;
            let is_clean =
                |exit| matches!(exit, Some(io::Result::Ok(status)) if ExitStatus::success(&status));
            failed.extend(
                dismissed
                    .into_iter()
                    .zip(exits)
                    .filter_map(|(title, exit)| title.filter(|_| !is_clean(exit))),
            );
        }
        ensure!(failed.is_empty(), "{} did not stop cleanly", failed.join(", "));
        Ok(())
    }
}

/// Returns how many bots the game gave.
async fn fill(client: &Client, rules: &Rules, count: u32) -> Result<usize> {
    let spawn = async |bot: Result<marchland_shared::model::EntityRecord, _>| {
        let bot = bot.map_err(|refusal| anyhow!("the game's bot is not valid: {refusal}"))?;
        let request = v1::SpawnEntityRequest {
            class_name: bot.class,
            location: Some(public::location(&bot.location)),
            attributes: public::attributes(bot.attributes),
            load_radius: bot.load_radius,
            request_id: client.fresh_id(),
            ..Default::default()
        };
        client.spawn_entity(request).await
    };
    let spawned =
        stream::iter((0..count).map_while(|number| rules.bot(number))).map(spawn).buffer_unordered(64);
    spawned.try_fold(0, async |count, _| Ok(count + 1)).await
}
