//! Acknowledged teleports on PostgreSQL with a synchronous standby, over the same on the embedded store. `ROUNDS` is how
//! often each side runs.

use anyhow::Result;
use marchland_tests::{
    bench::{self, Target, teleports},
    process::{Postgres, Setup},
};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (race, mut ratios) = (|| Setup::new(env!("CARGO_BIN_EXE_race")), Vec::new());
    bench::print_rate_header();
    for _ in 0..bench::rounds(3)? {
        let embedded = teleports::rate("embedded", &race().start().await?).await?;
        let mut database = Postgres::start("127.0.0.1").await?;
        database.add_standby().await?;
        let cluster = database.store_of(race(), "postgres").start().await?;
        ratios.push(teleports::rate("PostgreSQL", &cluster).await? / embedded);
    }
    bench::conclude("postgres", bench::median("over the embedded store", ratios), Target::AtLeast(0.5));
    Ok(())
}
