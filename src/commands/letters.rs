//! `letters`.

use anyhow::Result;
use marchland_proto::v1::{self, recipient::Kind};

use super::session::{Session, columns, table, words};
use crate::cli::{LetterName, LettersAction};

/// The most letters that are listed, since offline characters may have millions waiting. Those that need an operator
/// come first.
const LISTED: usize = 1000;

impl Session {
    pub async fn letters(&self, action: Option<LettersAction>) -> Result<()> {
        match action {
            None => self.list_letters().await,
            Some(LettersAction::Show(LetterName { id })) => {
                let found = self.client.get_letter(v1::GetLetterRequest { id }).await?;
                self.print(&found, |found| {
                    let letter = found.letter.clone().unwrap_or_default();
                    let names = ["id", "state", "type", "to", "kind", "reason", "from", "message"];
                    let values =
                        row(&letter).into_iter().chain([party(&letter.sender), printable(&letter.json)]);
                    columns(names.into_iter().zip(values).map(|(name, value)| [name.into(), value]))
                })
            }
            Some(LettersAction::Retry(LetterName { id })) => {
                let done = format!("Retried {id}. If it fails again, it is set aside again.");
                let retried = self.write(async |client, request_id| {
                    client.retry_letter(v1::RetryLetterRequest { id, request_id }).await
                });
                self.print(&retried.await?, |_| done)
            }
            Some(LettersAction::Drop(LetterName { id })) => {
                let done = format!("Dropped {id}.");
                let dropped = self.write(async |client, request_id| {
                    client.drop_letter(v1::DropLetterRequest { id, request_id }).await
                });
                self.print(&dropped.await?, |_| done)
            }
        }
    }

    async fn list_letters(&self) -> Result<()> {
        let mut all = self.client.list_letters(Default::default()).await?;
        while !all.next_page_token.is_empty() && (self.json || all.letters.len() < LISTED) {
            let page_token = std::mem::take(&mut all.next_page_token);
            let page = self.client.list_letters(v1::ListLettersRequest { page_token, page_size: 0 }).await?;
            all.letters.extend(page.letters);
            all.next_page_token = page.next_page_token;
        }
        self.print(&all, |all| {
            let more = if all.next_page_token.is_empty() {
                ""
            } else {
                "\n\nThere may be more; --json lists them all."
            };
            match &all.letters[..] {
                [] => "Nothing waits, and nothing is set aside.".into(),
                letters => {
                    table(["ID", "STATE", "TYPE", "TO", "KIND", "REASON"], letters.iter().map(row)) + more
                }
            }
        })
    }
}

fn row(letter: &v1::Letter) -> [String; 6] {
    let (state, r#type) = (words(letter.state().as_str_name()), words(letter.r#type().as_str_name()));
    [
        letter.id.clone(),
        state,
        r#type,
        party(&letter.recipient),
        printable(&letter.kind),
        printable(&letter.reason),
    ]
}

pub fn party(recipient: &Option<v1::Recipient>) -> String {
    match recipient.as_ref().and_then(|it| it.kind.as_ref()) {
        Some(Kind::EntityId(id)) => id.clone(),
        Some(Kind::Location(at)) => format!("{} ({}, {}, {})", at.world, at.x, at.y, at.z),
        Some(Kind::Global(_)) => "the global region".into(),
        Some(Kind::Thing(thing)) => printable(&format!("{} \"{}\"", thing.class_name, thing.name)),
        None => "-".into(),
    }
}

/// Escapes control characters, so that what a player wrote cannot steer the terminal.
pub fn printable(text: &str) -> String {
    let escape = |it: char| if "\"'\\".contains(it) { it.into() } else { it.escape_debug().to_string() };
    text.chars().map(escape).collect()
}
