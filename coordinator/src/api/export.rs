//! `ExportAccount`. Each character has a page of its own, and then come the pages of its letters.

use marchland_proto::v1;
use marchland_shared::{
    model::{EntityId, Mailbox, Reason, Refusal},
    protocol::store::LetterId,
};

use super::{Api, entities::about, letters, parse, present};

const LIST: &str = "export";
const LETTERS: usize = 1000;

impl Api {
    pub(super) async fn export(
        &self,
        call: v1::ExportAccountRequest,
    ) -> Result<v1::ExportAccountResponse, Refusal> {
        let account = self.account(&call.account).await?;
        let (after, characters) = (read_token(&call.page_token)?, self.characters_of(account).await?);
        let mut page = v1::ExportAccountResponse::default();
        match after {
            None => page.ban = self.ban_of(account).await?.map(present::ban),
            Some((id, number)) if characters.iter().any(|it| it.id == id) => {
                let mailbox = Mailbox::Entity(id);
                let read = || self.services.store.letters(Some((mailbox, number)), LETTERS);
                for (_, number, letter) in
                    self.services.groups.retry(read).await?.items.into_iter().take_while(|it| it.0 == mailbox)
                {
                    page.letters.push(letters::stored(
                        LetterId::Waiting(mailbox, number),
                        letter,
                        String::new(),
                    ));
                    page.next_page_token = format!("{LIST}:{id}.{number}");
                }
            }
            Some(_) => {}
        }
        let next = characters.into_iter().find(|it| after.is_none_or(|(id, _)| it.id > id));
        if let Some(character) = next.filter(|_| page.letters.is_empty()) {
            let entity = self.look_up(&about(character.id)).await?.entity;
            let entity = entity.map(|stored| present::entity(stored.record, v1::EntityState::Live, None));
            page.characters.push(v1::ExportedCharacter { name: character.name, entity });
            page.next_page_token = format!("{LIST}:{}.0", character.id);
        }
        Ok(page)
    }
}

/// The last character that was given, and the number of the last of its letters.
fn read_token(token: &str) -> Result<Option<(EntityId, u64)>, Refusal> {
    let read = |after: String| {
        let parts = after.split_once('.').and_then(|(id, number)| id.parse().ok().zip(number.parse().ok()));
        parts.ok_or_else(|| Reason::Malformed.because(format!("page_token {token:?} is not from an export")))
    };
    parse::page_token(LIST, token)?.map(read).transpose()
}
