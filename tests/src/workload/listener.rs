//! A backend that follows events through every fault.

use std::time::Duration;

use anyhow::{Result, ensure};
use marchland_proto::v1::{self, watch_events_request::Start};
use tokio_util::sync::CancellationToken;
use tonic::Code;

use crate::api::Api;

/// After this long with no response, it asks another coordinator.
const SILENCE: Duration = Duration::from_secs(3);

/// Listens until it is `over`. What it has heard by then must be how the log begins.
pub async fn listen(api: &Api, over: &CancellationToken) -> Result<()> {
    let (mut heard, mut offset) = (Vec::new(), 0);
    let follow = async {
        loop {
            let request =
                v1::WatchEventsRequest { start: Some(Start::AfterOffset(offset)), kinds: Vec::new() };
            match api.watch_events(request).await {
                Ok(mut stream) => {
                    while let Some(Ok(Some(response))) = api.env.timeout(SILENCE, stream.message()).await {
                        heard.extend(response.events);
                        offset = response.offset;
                    }
                }
                Err(status) => ensure!(status.code() != Code::OutOfRange, "{status}"),
            }
            api.pause(100).await;
        }
    };
    over.run_until_cancelled(follow).await.unwrap_or(Ok(()))?;
    let all = api.events(None, &[]).await?;
    let first_wrong = heard.iter().enumerate().find(|(at, event)| all.get(*at) != Some(event));
    ensure!(first_wrong.is_none(), "the log does not have {first_wrong:?}");
    let due = all.iter().filter(|event| event.offset <= offset).count();
    ensure!(heard.len() == due, "{} events were heard, of {due}", heard.len());
    Ok(())
}
