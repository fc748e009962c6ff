//! `events`.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use marchland_proto::v1::{self, watch_events_request::Start};

use super::{
    connection::{Unknown, Unreachable},
    letters::{party, printable},
    session::Session,
};
use crate::cli::EventsArgs;

const RETRY_AFTER: Duration = Duration::from_secs(1);

impl Session {
    pub async fn events(&self, EventsArgs { follow, after, kind: kinds }: EventsArgs) -> Result<()> {
        let mut request = v1::WatchEventsRequest { start: after.map(Start::AfterOffset), kinds };
        let mut stream = self.client.watch_events(request.clone()).await?;
        loop {
            let response = match stream.message().await {
                Ok(Some(response)) => response,
                // Another coordinator goes on from the same offset.
                _ => {
                    stream = self.watch_again(&request, follow).await?;
                    continue;
                }
            };
            response.events.iter().try_for_each(|event| self.print(event, line))?;
            request.start = Some(Start::AfterOffset(response.offset));
            if response.caught_up && !follow {
                return Ok(());
            }
        }
    }

    /// If it is `patient`, it waits for a cluster that is down. A refusal, as of the offset, always ends it.
    async fn watch_again(
        &self,
        request: &v1::WatchEventsRequest,
        patient: bool,
    ) -> Result<tonic::Streaming<v1::WatchEventsResponse>> {
        let mut has_complained = false;
        loop {
            match self.client.watch_events(request.clone()).await {
                Err(error) if patient && (error.is::<Unknown>() || error.is::<Unreachable>()) => {
                    if !std::mem::replace(&mut has_complained, true) {
                        eprintln!("{error}; still trying");
                    }
                    self.client.env.sleep(RETRY_AFTER).await;
                }
                result => return result,
            }
        }
    }
}

fn line(event: &v1::Event) -> String {
    // The formatter fails on a time past the year 9999.
    let millis = event.emitted_at_millis.min(253_402_300_799_999);
    let time = humantime::format_rfc3339_millis(SystemTime::UNIX_EPOCH + Duration::from_millis(millis));
    let (kind, json) = (printable(&event.kind), printable(&event.json));
    format!("{}  {time}  {kind}  {}  {json}", event.offset, party(&event.source))
}
