//! `SendMessage` and `Publish`.

use marchland_proto::v1::{self, send_message_request::To};
use marchland_shared::{
    model::{Mailbox, Reason, Recipient, Refusal, Section, limits},
    protocol::node::Operation,
};
use tracing::Span;

use super::{
    Api, parse,
    write::{Step, Written},
};
use crate::store::{Found, Query};

impl Api {
    pub(super) async fn message(
        &self,
        call: v1::SendMessageRequest,
    ) -> Result<v1::SendMessageResponse, Refusal> {
        let request = parse::request(&self.services.env, &call.request_id, "SendMessage", &call)?;
        limits::check_message_size(call.json.len())?;
        let manifest = self.manifest().await?;
        let to = match parse::required("entity_id, location, global or thing", call.to)? {
            To::EntityId(id) => Recipient::Entity(parse::uuid("entity_id", &id)?),
            To::Location(at) => Recipient::Location(parse::location(&manifest, &at)?),
            To::Global(_) => Recipient::Global,
            To::Thing(thing) => Recipient::Thing(self.named(Some(thing)).await?),
        };
        let mailbox = Mailbox::of(to, self.cluster().await?.section_size);
        let operation = || Operation::Send(to, call.json.clone());
        let plan = |found: &Found| match mailbox {
            _ if found.is_full => Err(Reason::MailboxFull
                .because(format!("the mailbox of {to} is full; `marchland letters` shows what waits in it"))),
            Mailbox::Section(section) => Ok(Step::Send(section, operation())),
            Mailbox::Entity(id) => {
                Ok(Step::at(found.entity.as_ref().ok_or_else(|| Refusal::no_entity(id))?, operation())
                    .patiently())
            }
        };
        let entity = if let Mailbox::Entity(id) = mailbox { Some(id) } else { None };
        let reply = match self
            .write(request, Query { entity, room_in: Some(mailbox), ..Query::default() }, &Span::none(), plan)
            .await?
        {
            Written::Replied(reply) => Some(reply),
            Written::Before(outcome, _) => outcome.reply,
            Written::Now(_) => None,
        };
        let reply_json = reply.transpose().map_err(|why| Reason::Refused.because(why))?.unwrap_or_default();
        Ok(v1::SendMessageResponse { reply_json })
    }

    /// The global region publishes it, which checks the topic and takes each request once.
    pub(super) async fn announce(&self, call: v1::PublishRequest) -> Result<v1::PublishResponse, Refusal> {
        let request = parse::request(&self.services.env, &call.request_id, "Publish", &call)?;
        self.manifest().await?;
        self.check_second_version("there are topics only after `marchland upgrade finalize`")?;
        let publish = Operation::Publish(call.topic, Some(call.key).filter(|key| !key.is_empty()), call.json);
        let plan = |_: &Found| Ok(Step::Send(Section::GLOBAL, publish.clone()));
        self.write(request, Query::default(), &Span::none(), plan).await.map(|_| v1::PublishResponse {})
    }
}
