//! Creating and deleting tickets.

use std::time::Duration;

use marchland_proto::v1;
use marchland_shared::{
    atlas::Atlas,
    model::{ChunkRect, Level, Reason, Refusal, Section, SectionSize, Ticket, TicketId, limits},
    protocol::{directory::Command, node::Operation},
};
use tracing::Span;

use super::{Api, parse, present, write::Step};
use crate::store::{Found, Query};

/// How long to wait for a claim to be granted before making it again.
const CLAIM_AGAIN: Duration = Duration::from_secs(1);

fn about(id: &TicketId) -> Query {
    Query { ticket: Some(id.clone()), ..Query::default() }
}

fn check_rect(ChunkRect { min, max }: ChunkRect) -> Result<(), Refusal> {
    let side = |low: i32, high: i32| i64::from(high) - i64::from(low) + 1;
    let (wide, deep, limit) = (side(min.x, max.x), side(min.z, max.z), limits::TICKET_SIDE);
    if wide < 1 || deep < 1 {
        return Err(Reason::Malformed.because(format!("min {min} is past max {max}")));
    }
    if wide > limit || deep > limit {
        let why = format!("the ticket is {wide} x {deep} chunks, and the limit is {limit} x {limit}");
        return Err(Reason::OverLimit.because(why));
    }
    Ok(())
}

impl Api {
    pub(super) async fn add_ticket(
        &self,
        call: v1::CreateTicketRequest,
    ) -> Result<v1::CreateTicketResponse, Refusal> {
        let request = parse::request(&self.services.env, &call.request_id, "CreateTicket", &call)?;
        let id =
            TicketId(if parse::short("id", &call.id)?.is_empty() { request.id.to_string() } else { call.id });
        let rect = ChunkRect { min: parse::chunk("min", call.min)?, max: parse::chunk("max", call.max)? };
        let (world, size) =
            (parse::world(&*self.manifest().await?, &call.world)?, self.cluster().await?.section_size);
        world.check_chunk(rect.min).and(world.check_chunk(rect.max)).and(check_rect(rect))?;
        let level = match call.level.try_into() {
            Ok(v1::TicketLevel::Unspecified | v1::TicketLevel::Ticking) => Level::Ticking,
            Ok(v1::TicketLevel::Loaded) => Level::Loaded,
            Err(_) => return Err(Reason::Malformed.because(format!("there is no level {}", call.level))),
        };
        let ticket = Ticket { id, world: world.name, rect, ttl_ticks: call.ttl_ticks, level };

        let plan = |found: &Found| match found.ticket {
            Some(_) => Err(Reason::AlreadyExists.because(format!("ticket {:?} already exists", ticket.id.0))),
            None => {
                size.covering(rect)
                    .try_for_each(|pos| self.check_quarantine(Section { world: world.name, pos }))?;
                Ok(Step::Send(ticket.home(size), Operation::CreateTicket(ticket.clone())))
            }
        };
        self.write(request, about(&ticket.id), &Span::none(), plan).await?;
        self.claim(&ticket, size).await?;
        Ok(v1::CreateTicketResponse { ticket: Some(present::ticket(&ticket)) })
    }

    /// Activates a ticket's sections, as its owner also does. Returns once they are active, or the ticket has gone.
    async fn claim(&self, ticket: &Ticket, size: SectionSize) -> Result<(), Refusal> {
        let (world, sections) = (ticket.world, size.covering(ticket.rect).collect::<Vec<_>>());
        let granted =
            |atlas: &Atlas| sections.iter().all(|&pos| atlas.is_active(Section { world, pos })).then_some(());
        let command = Command::Activate { world, sections: sections.clone() };
        while granted(&self.services.mirror.read()).is_none()
            && self.look_up(&about(&ticket.id)).await?.ticket.is_some()
        {
            self.services.groups.retry(|| self.services.groups.claims.propose(command.clone())).await?;
            self.services.env.timeout(CLAIM_AGAIN, self.services.mirror.wait(granted)).await;
        }
        Ok(())
    }

    pub(super) async fn remove_ticket(
        &self,
        call: v1::DeleteTicketRequest,
    ) -> Result<v1::DeleteTicketResponse, Refusal> {
        let request = parse::request(&self.services.env, &call.request_id, "DeleteTicket", &call)?;
        let id = TicketId(
            parse::required("id", Some(parse::short("id", &call.id)?).filter(|id| !id.is_empty()))?.into(),
        );
        let plan = |found: &Found| match &found.ticket {
            Some(held) => Ok(Step::Send(held.home, Operation::DeleteTicket(id.clone()))),
            None => Err(Reason::TicketNotFound.because(format!("there is no ticket {:?}", id.0))),
        };
        self.write(request, about(&id), &Span::none(), plan).await.map(|_| v1::DeleteTicketResponse {})
    }
}
