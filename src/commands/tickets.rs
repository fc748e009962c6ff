//! `tickets`.

use anyhow::Result;
use marchland_proto::v1;

use super::{
    letters::printable,
    session::{Session, pages, table, words},
};
use crate::cli::{TicketsArgs, TicketsChange};

const HEADER: [&str; 6] = ["ID", "WORLD", "FROM CHUNK", "TO CHUNK", "LEVEL", "TTL"];

impl Session {
    pub async fn tickets(&self, TicketsArgs { change, limit }: TicketsArgs) -> Result<()> {
        match change {
            None => {
                let list = pages(limit.get(), async |page_token| {
                    let request =
                        v1::ListTicketsRequest { world: self.world.clone(), page_token, page_size: 0 };
                    self.client.list_tickets(request).await.map(|page| (page.tickets, page.next_page_token))
                });
                self.print_list("tickets", &list.await?, "There is no ticket.", HEADER, row)
            }
            Some(TicketsChange::Create { id, min_x, min_z, max_x, max_z, ttl, dormant }) => {
                let request = v1::CreateTicketRequest {
                    id,
                    world: self.world.clone(),
                    min: Some(v1::ChunkPos { x: min_x, z: min_z }),
                    max: Some(v1::ChunkPos { x: max_x, z: max_z }),
                    ttl_ticks: ttl.unwrap_or(0),
                    level: if dormant { v1::TicketLevel::Loaded } else { v1::TicketLevel::Ticking }.into(),
                    ..Default::default()
                };
                let created = self.write(async |client, request_id| {
                    client.create_ticket(v1::CreateTicketRequest { request_id, ..request }).await
                });
                self.print(&created.await?, |created| table(HEADER, created.ticket.iter().map(row)))
            }
            Some(TicketsChange::Delete { id }) => {
                let done = format!("Deleted ticket {id:?}.");
                let deleted = self.write(async |client, request_id| {
                    client.delete_ticket(v1::DeleteTicketRequest { id, request_id }).await
                });
                self.print(&deleted.await?, |_| done)
            }
        }
    }
}

fn row(ticket: &v1::Ticket) -> [String; 6] {
    let chunk =
        |corner: Option<v1::ChunkPos>| corner.map(|it| format!("{}, {}", it.x, it.z)).unwrap_or_default();
    let ttl = if ticket.ttl_ticks == 0 { "-".into() } else { format!("{} ticks", ticket.ttl_ticks) };
    [
        printable(&ticket.id),
        ticket.world.clone(),
        chunk(ticket.min),
        chunk(ticket.max),
        words(ticket.level().as_str_name()),
        ttl,
    ]
}
