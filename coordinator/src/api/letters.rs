//! `LetterService`.

use std::collections::BTreeMap;

use marchland_proto::v1::{self, letter_service_server::LetterService};
use marchland_shared::{
    model::{Aside, Content, Letter, Mailbox, Reason, Refusal, RequestId, message_kind},
    protocol::{
        node::{Held, HeldKind},
        store::{self, Command, Disposal, LetterId},
    },
};
use tonic::Request;

use super::{Api, call::Reply, letter_ids::Name, parse, present};

/// The page tokens that begin the second and the third part of the list.
const ASIDE: &str = "aside";
const WAITING: &str = "waiting";

#[tonic::async_trait]
impl LetterService for Api {
    async fn list_letters(&self, request: Request<v1::ListLettersRequest>) -> Reply<v1::ListLettersResponse> {
        self.serve(request, |request| self.letters(request)).await
    }

    async fn get_letter(&self, request: Request<v1::GetLetterRequest>) -> Reply<v1::GetLetterResponse> {
        self.serve(request, async |it| {
            Ok(v1::GetLetterResponse { letter: Some(self.letter(it.id.parse()?).await?) })
        })
        .await
    }

    async fn retry_letter(&self, request: Request<v1::RetryLetterRequest>) -> Reply<v1::RetryLetterResponse> {
        self.serve(request, |it| self.dispose(it.id, it.request_id, Disposal::Retry)).await
    }

    async fn drop_letter(&self, request: Request<v1::DropLetterRequest>) -> Reply<v1::DropLetterResponse> {
        self.serve(request, |it| self.dispose(it.id, it.request_id, Disposal::Drop)).await
    }
}

impl Api {
    async fn held(&self) -> BTreeMap<RequestId, Held> {
        self.services
            .processes
            .node_reports(&Default::default())
            .await
            .into_iter()
            .flat_map(|(_, node)| node.held)
            .map(|it| (it.id, it))
            .collect()
    }

    async fn letters(&self, call: v1::ListLettersRequest) -> Result<v1::ListLettersResponse, Refusal> {
        let (size, _turn) =
            (parse::page_size(call.page_size)?, self.budget.begin_list(&self.services.env).await?);
        let (letters, more, next) = match call.page_token.as_str() {
            "" => self.held_after(None, size).await,
            ASIDE => self.aside_after(None, size).await?,
            WAITING => self.waiting_after(None, size).await?,
            last => match last.parse()? {
                Name::Held(id) => self.held_after(Some(id), size).await,
                Name::Stored(LetterId::Aside(id)) => self.aside_after(Some(id), size).await?,
                Name::Stored(LetterId::Waiting(mailbox, number)) => {
                    self.waiting_after(Some((mailbox, number)), size).await?
                }
            },
        };
        let next_page_token = letters.last().filter(|_| more).map_or(next, |last| &last.id).into();
        let letters =
            letters.into_iter().map(|letter| v1::Letter { json: String::new(), ..letter }).collect();
        Ok(v1::ListLettersResponse { letters, next_page_token })
    }

    /// A page of what nodes hold back. Returns the page, whether this part of the list has more, and the token of the
    /// next part.
    async fn held_after(&self, after: Option<RequestId>, size: usize) -> Page {
        let all =
            self.held().await.into_values().filter(|it| it.what != HeldKind::Letter && Some(it.id) > after);
        let page: Vec<_> = all.take(size).map(held).collect();
        let more = page.len() == size;
        (page, more, ASIDE)
    }

    async fn aside_after(&self, after: Option<RequestId>, size: usize) -> Result<Page, Refusal> {
        let page = self
            .services
            .groups
            .retry(|| self.budget.scan(self.services.store.set_aside(after, size)))
            .await?;
        let present = |Aside { letter, reason }| stored(LetterId::Aside(letter.id), letter, reason);
        Ok((page.items.into_iter().map(present).collect(), page.more, WAITING))
    }

    async fn waiting_after(&self, after: Option<(Mailbox, u64)>, size: usize) -> Result<Page, Refusal> {
        let page =
            self.services.groups.retry(|| self.budget.scan(self.services.store.letters(after, size))).await?;
        let mut held = self.held().await;
        let present = |(mailbox, number, letter): (_, _, Letter)| {
            let reason = held.remove(&letter.id).map(|it| it.reason).unwrap_or_default();
            stored(LetterId::Waiting(mailbox, number), letter, reason)
        };
        Ok((page.items.into_iter().map(present).collect(), page.more, ""))
    }

    async fn letter(&self, name: Name) -> Result<v1::Letter, Refusal> {
        let just_before = |id: RequestId| {
            u128::from_be_bytes(*id.as_bytes())
                .checked_sub(1)
                .map(|it| RequestId::from_bytes(it.to_be_bytes()))
        };
        let (page, ..) = match name {
            Name::Held(id) => self.held_after(just_before(id), 1).await,
            Name::Stored(LetterId::Aside(id)) => self.aside_after(just_before(id), 1).await?,
            Name::Stored(LetterId::Waiting(mailbox, number)) => {
                self.waiting_after(Some((mailbox, number.saturating_sub(1))), 1).await?
            }
        };
        page.into_iter().find(|letter| letter.id == name.to_string()).ok_or_else(Refusal::no_letter)
    }

    async fn dispose<T: Default>(&self, id: String, request_id: String, how: Disposal) -> Result<T, Refusal> {
        let letter = match id.parse()? {
            Name::Stored(letter) => letter,
            Name::Held(id) => return self.release(id, request_id, how).await.map(|()| T::default()),
        };
        self.catch_up().await?;
        self.check_second_version(
            "letters can be retried and dropped once `marchland upgrade finalize` has run",
        )?;
        let request = parse::request(&self.services.env, &request_id, &format!("{how:?}Letter"), &id)?;
        let command = Command::Dispose(request, letter, how);
        match self.services.groups.retry(|| self.services.store.execute(&command)).await? {
            store::Reply::Refused(refusal) => Err(refusal),
            _ => Ok(T::default()),
        }
    }

    /// Has an entity that was set aside tick again, by sending it an empty update.
    async fn release(&self, id: RequestId, request_id: String, how: Disposal) -> Result<(), Refusal> {
        let why = match (self.held().await.remove(&id).ok_or_else(Refusal::no_letter)?.what, how) {
            (HeldKind::Entity, Disposal::Retry) => {
                let update = v1::UpdateEntityRequest { id: id.to_string(), request_id, ..Default::default() };
                return self.update(update).await.map(drop);
            }
            (HeldKind::Entity, Disposal::Drop) => "this is an entity; DeleteEntity deletes one",
            _ => "it waits for another version of the game, and is set aside once the upgrade is finalized",
        };
        Err(Reason::Refused.because(why))
    }
}

type Page = (Vec<v1::Letter>, bool, &'static str);

fn held(Held { id, what, whom, kind, reason }: Held) -> v1::Letter {
    let (state, r#type) = match what {
        HeldKind::Letter => (v1::LetterState::Waiting, v1::LetterType::Message),
        HeldKind::Task => (v1::LetterState::Waiting, v1::LetterType::Task),
        HeldKind::Job => (v1::LetterState::Waiting, v1::LetterType::Job),
        HeldKind::Entity => (v1::LetterState::SetAside, v1::LetterType::Entity),
    };
    let (id, recipient) = (Name::Held(id).to_string(), Some(present::recipient(whom)));
    v1::Letter {
        id,
        state: state.into(),
        r#type: r#type.into(),
        recipient,
        kind,
        reason,
        ..Default::default()
    }
}

pub(super) fn stored(id: LetterId, Letter { to, from, content, .. }: Letter, reason: String) -> v1::Letter {
    let json = content.message().unwrap_or_default();
    let (r#type, kind) = match &content {
        Content::Message(_) | Content::IfOnline(..) | Content::Find(..) | Content::Found(..) => {
            (v1::LetterType::Message, message_kind(json))
        }
        Content::Schedule(_) => (v1::LetterType::Task, message_kind(json)),
        Content::Cancel(name) => (v1::LetterType::Cancellation, name.as_str()),
        Content::Retired(..) => (v1::LetterType::Retired, message_kind(json)),
        Content::Job(_) => (v1::LetterType::Job, message_kind(json)),
        Content::JobFailed(..) => (v1::LetterType::JobFailure, message_kind(json)),
    };
    let state =
        if let LetterId::Aside(_) = id { v1::LetterState::SetAside } else { v1::LetterState::Waiting };
    v1::Letter {
        id: Name::Stored(id).to_string(),
        state: state.into(),
        r#type: r#type.into(),
        recipient: Some(present::recipient(to)),
        sender: Some(present::recipient(from)),
        kind: kind.into(),
        reason,
        json: json.into(),
    }
}
