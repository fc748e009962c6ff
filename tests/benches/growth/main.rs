//! What a world ten times the size costs. `CASES` chooses among `regions` and `store`, with commas between.
//!
//! The ratio is the worst growth of what should be linear, over what its case allows.

mod regions;
mod store;

use anyhow::{Result, bail};
use marchland_tests::bench::{self, Target};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut worst = 0.0f64;
    for case in std::env::var("CASES").unwrap_or("regions,store".into()).split(',') {
        worst = worst.max(match case.trim() {
            "regions" => regions::growth().await? / 10.0,
            "store" => store::growth().await? / 12.0,
            other => bail!("there is no case {other:?}; CASES takes regions and store"),
        });
    }
    bench::conclude("growth", worst, Target::AtMost(1.0));
    Ok(())
}
