//! Linearizable `GetOwner` calls among 100,000 owned sections, over etcd's linearizable reads among as many keys.

use anyhow::{Result, ensure};
use marchland_proto::v1::{GetOwnerResponse, ListRegionsRequest};
use marchland_shared::system;
use marchland_tests::{
    bench::{self, Target, etcd, race},
    process::Setup,
    requests::owner,
};

/// In chunks. With their buffers, they are 100 regions of 32 x 32 sections.
const SIDE: i32 = 60;
const SECTIONS: u32 = 100_000;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let env = system::env();
    let any = |below: u32| (env.random() % u128::from(below)) as i32;
    bench::print_rate_header();

    let (peer, key) = (etcd::Etcd::start().await?, |section: i32| format!("overworld/{section:08}"));
    etcd::put_all(&peer.members[0], (0..SECTIONS.cast_signed()).map(key).collect(), &[7; 48]).await?;
    let read = async |member: &_, _| etcd::read(member, key(any(SECTIONS))).await;
    let theirs = bench::best_rate(&format!("etcd {}", peer.version), &peer.members, read).await?;
    drop(peer);

    let cluster = Setup::new(env!("CARGO_BIN_EXE_race")).with("MARCHLAND_SECTION_SIZE", 2).start().await?;
    for field in 0..100 {
        race::field(&cluster.api, field, SIDE, "", 0).await?;
    }
    let (mut request, mut owned) = (ListRegionsRequest { include_sections: true, ..Default::default() }, 0);
    while owned == 0 || !request.page_token.is_empty() {
        let page = cluster.api.list_regions(request.clone()).await?;
        owned +=
            page.regions.iter().map(|it| it.active_sections.len() + it.other_sections.len()).sum::<usize>();
        request.page_token = page.next_page_token;
    }
    ensure!(owned >= SECTIONS as usize, "only {owned} sections are owned");
    let ours = bench::best_rate("Marchland", &bench::coordinators(&cluster, 0).await?, async |member, _| {
        let chunk = (any(100) * race::SPACING / 16 + any(64) - 2, any(64) - 2);
        let answer: GetOwnerResponse =
            member.call("/marchland.v1.OwnershipService/GetOwner", &owner(chunk)).await?;
        ensure!(answer.region.is_some(), "nobody owns {chunk:?}");
        Ok(())
    })
    .await?;
    bench::conclude("owners", ours / theirs, Target::AtLeast(1.5));
    Ok(())
}
