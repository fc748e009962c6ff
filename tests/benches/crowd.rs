//! Crowds of walking players, scattered and packed. The ratio is the owner's CPU for each player and tick, over the first
//! release's.
//!
//! `CASES` names the cases to run, with commas between, and `ROUNDS` is how often `cost` runs each side, `gaps` its
//! move, and `joins` its crowd.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use marchland_proto::v1;
use marchland_tests::{
    bench::{
        self, TICK, Target,
        crowd::{Crowd, Figures},
        median,
    },
    process::{Cluster, Setup, first_release},
    requests::{owner, ticket},
};

const CHECKOUT: &str = env!("CARGO_BIN_EXE_bazaar");
const SCATTERED: Crowd = Crowd {
    server: CHECKOUT,
    bots: CHECKOUT,
    players: 2000,
    square: 20_000,
    protocol: 3,
    section_size: 16,
    client_rate: None,
    // A view takes 10 s to fill after a teleport.
    settle: 15,
    measure: 15,
};
const PACKED: Crowd = Crowd { players: 1000, square: 64, measure: 10, ..SCATTERED };
/// Near enough together to be one region.
const ONE_REGION: Crowd = Crowd { players: 1000, square: 10_000, ..SCATTERED };

async fn row(
    name: &str,
    crowd: Crowd,
    meanwhile: impl AsyncFnOnce(&Cluster) -> Result<()>,
) -> Result<Figures> {
    let it = crowd.run(meanwhile).await?;
    println!(
        "{name:<16} {:>6} {:>6} {:>7} {:>7} {:>7} {:>5.1} {:>6.1} {:>5.2} {:>8.0} {:>5.2} {:>7.2} {:>5.2} {:>5.0}{}",
        crowd.square,
        it.joined,
        it.dropped,
        it.rewinds,
        it.regions,
        it.ticks_a_second,
        it.slowest_frames_a_second,
        it.longest_gap,
        it.bytes_a_second,
        it.owner,
        it.servers,
        it.load,
        it.owner_megabytes,
        if it.counts { "" } else { "  (not all joined and walked)" }
    );
    Ok(it)
}

async fn walk(name: &str, crowd: Crowd) -> Result<Figures> {
    row(name, crowd, async |_| Ok(())).await
}

/// Returns the ratio of the owners' CPU.
async fn cost(rounds: u32) -> Result<f64> {
    let (first, mut ratios) = (first_release("bazaar", "release")?, Vec::new());
    for _ in 0..rounds {
        let (old, new) =
            (walk("0.1.0", Crowd { server: first, ..SCATTERED }).await?, walk("checkout", SCATTERED).await?);
        if old.counts && new.counts {
            ratios.push([
                new.servers / old.servers,
                new.owner / old.owner,
                old.ticks_a_second / new.ticks_a_second,
            ]);
        }
    }
    ensure!(!ratios.is_empty(), "no round counts");
    let of = |ratio: fn(&[f64; 3]) -> f64| ratios.iter().map(ratio).collect();
    median("all servers' CPU a second, over 0.1.0's", of(|[servers, ..]| *servers));
    median("the owner's CPU a second, over 0.1.0's", of(|[_, owner, _]| *owner));
    // A side that cannot keep up does less in a second, and so looks cheaper than it is.
    median("all servers' CPU a tick, over 0.1.0's", of(|[servers, _, ticks]| servers * ticks));
    Ok(median("the owner's CPU a tick, over 0.1.0's", of(|[_, owner, ticks]| owner * ticks)))
}

async fn bytes() -> Result<()> {
    let (new, old) =
        (walk("packed", PACKED).await?, walk("packed, version 2", Crowd { protocol: 2, ..PACKED }).await?);
    println!("  bytes to a client, over protocol 2's: {:.4}", new.bytes_a_second / old.bytes_a_second);
    let free = walk("no budget", Crowd { players: 500, client_rate: Some(0), ..PACKED }).await?;
    println!(
        "  bytes for each walking entity and tick: {:.2}",
        free.bytes_a_second / 500.0 / free.ticks_a_second
    );
    Ok(())
}

async fn joins(rounds: u32) -> Result<()> {
    let mut ratios = Vec::new();
    for _ in 0..rounds {
        let costs = bench::joins::cost_of_each(Crowd { players: 1000, ..SCATTERED }, 4).await?;
        println!("joins: the servers' CPU time for each 1,000 is {costs:.2?}");
        ratios.push(costs[3].div_duration_f64(costs[0]));
    }
    median("the fourth over the first", ratios);
    Ok(())
}

async fn largest_region(cluster: &Cluster) -> Result<u64> {
    let loads = cluster.api.list_region_loads(Default::default()).await?.loads;
    Ok(loads.iter().max_by_key(|it| it.players).and_then(|it| it.region.as_ref()).context("no region")?.id)
}

/// Makes a region beyond the square's edge, links it to the crowd's, and waits until the two have come apart again.
async fn merge_and_split(cluster: &Cluster) -> Result<()> {
    let api = &cluster.api;
    api.load(500, 0).await?;
    let bridge = api.create_ticket(ticket((250, 0), (480, 0))).await?.ticket.context("no ticket")?;
    let count = async || anyhow::Ok(api.list_region_loads(Default::default()).await?.loads.len());
    api.env.sleep(Duration::from_secs(1)).await;
    let merged = count().await?;
    api.unload(&bridge.id).await?;
    api.env.sleep(Duration::from_secs(29)).await;
    ensure!(count().await? > merged, "the regions have not split");
    Ok(())
}

async fn relocate(cluster: &Cluster) -> Result<()> {
    let api = &cluster.api;
    api.uncordon_node(v1::UncordonNodeRequest { name: "d".into(), request_id: api.id() }).await?;
    api.relocate(largest_region(cluster).await?, "d").await.map(drop).map_err(Into::into)
}

async fn gaps(rounds: u32) -> Result<()> {
    let (in_ticks, mut moves) = (|it: Figures| it.longest_gap / TICK.as_secs_f64(), Vec::new());
    let reshaped = row("merge and split", Crowd { measure: 32, ..ONE_REGION }, merge_and_split).await?;
    println!("  the longest gap, in ticks: {:.1}", in_ticks(reshaped));
    for _ in 0..rounds {
        moves.push(in_ticks(row("move", Crowd { measure: 8, ..ONE_REGION }, relocate).await?));
    }
    median("the longest gap, in ticks", moves);
    Ok(())
}

/// Claims a million of the smallest sections at once, and meanwhile times reads, which wait where a renewal would.
async fn claims() -> Result<()> {
    let cluster = Setup::new(CHECKOUT).sized(1, 2).with("MARCHLAND_SECTION_SIZE", 2).start().await?;
    let (api, mut longest, began) = (&cluster.api, Duration::ZERO, cluster.api.env.now());
    let tickets = (0..64).map(|at| api.create_ticket(ticket((at * 1000, 0), (at * 1000 + 255, 255))));
    let read = async {
        loop {
            let asked = api.env.now();
            api.get_owner(owner((-500, 0))).await?;
            longest = longest.max(api.env.now() - asked);
        }
    };
    tokio::select! {
        made = futures::future::try_join_all(tickets) => drop(made?),
        failed = read => return failed,
    }
    let pauses = cluster.nodes().iter().map(|it| cluster.log(it).matches("regions are paused").count());
    println!(
        "claims: done in {:.1?}; the longest read took {longest:.2?}; nodes paused {} times",
        api.env.now() - began,
        pauses.sum::<usize>()
    );
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let cases = std::env::var("CASES")
        .unwrap_or("cost,many,sparse,small-sections,bytes,crush,gaps,joins,claims".into());
    let (rounds, mut ratio) = (bench::rounds(3)?, None);
    println!(
        "                 SQUARE JOINED DROPPED REWINDS REGIONS TICKS FRAMES   GAP    BYTES OWNER SERVERS  LOAD    MB"
    );
    for case in cases.split(',') {
        match case {
            "cost" => ratio = Some(cost(rounds).await?),
            "scattered" => _ = walk(case, SCATTERED).await?,
            "many" => _ = walk(case, Crowd { players: 5000, ..SCATTERED }).await?,
            "sparse" => _ = walk(case, Crowd { square: 50_000, measure: 30, ..SCATTERED }).await?,
            "small-sections" => _ = walk(case, Crowd { section_size: 4, measure: 30, ..SCATTERED }).await?,
            "bytes" => bytes().await?,
            "crush" => _ = walk(case, Crowd { players: 3500, measure: 15, ..PACKED }).await?,
            "gaps" => gaps(rounds).await?,
            "joins" => joins(rounds).await?,
            "claims" => claims().await?,
            _ => anyhow::bail!("there is no case {case:?}"),
        }
    }
    ratio.into_iter().for_each(|ratio| bench::conclude("crowd", ratio, Target::AtMost(0.25)));
    Ok(())
}
