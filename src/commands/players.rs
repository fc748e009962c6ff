//! `players`.

use std::{
    io::{self, Write},
    time::UNIX_EPOCH,
};

use anyhow::{Result, bail, ensure};
use marchland_proto::v1::{self, list_characters_request::Who};
use serde_json::json;

use super::{
    entities::place,
    letters::printable,
    session::{Session, pages, table, time},
};
use crate::cli::{BanArgs, PlayersAction, PlayersArgs, Rebuke};

const CHARACTER: [&str; 5] = ["ACCOUNT", "NAME", "STATE", "LOCATION", "ID"];

impl Session {
    pub async fn players(&self, PlayersArgs { action, limit }: PlayersArgs) -> Result<()> {
        match action {
            None => {
                let list = pages(limit.get(), async |page_token| {
                    let page =
                        self.client.list_online(v1::ListOnlineRequest { page_token, page_size: 0 }).await?;
                    Ok((page.characters, page.next_page_token))
                });
                self.print_list("characters", &list.await?, "Nobody is online.", CHARACTER, character)
            }
            Some(PlayersAction::Bans(limit)) => {
                let list = pages(limit.get(), async |page_token| {
                    let page =
                        self.client.list_bans(v1::ListBansRequest { page_token, page_size: 0 }).await?;
                    Ok((page.bans, page.next_page_token))
                });
                let row = |ban: &v1::Ban| [printable(&ban.account), end(ban), printable(&ban.reason)];
                self.print_list(
                    "bans",
                    &list.await?,
                    "Nobody is banned.",
                    ["ACCOUNT", "UNTIL", "REASON"],
                    row,
                )
            }
            Some(PlayersAction::Find { text, limit }) => self.find(text, limit.get()).await,
            Some(PlayersAction::Kick(rebuke)) => self.kick(rebuke).await,
            Some(PlayersAction::Ban(args)) => self.ban(args).await,
            Some(PlayersAction::Unban { account }) => {
                let was_banned = self.account(&account).await?.ban.is_some();
                let done = format!(
                    "The account {account:?} {}.",
                    if was_banned { "may log in again" } else { "was not banned" }
                );
                let lifted = self.write(async |client, request_id| {
                    client.unban_account(v1::UnbanAccountRequest { account, request_id }).await
                });
                self.print(&lifted.await?, |_| done)
            }
            Some(PlayersAction::Export { account }) => self.export(account).await,
            Some(PlayersAction::Erase { account, yes }) => self.erase(account, yes).await,
        }
    }

    async fn account(&self, account: &str) -> Result<v1::GetAccountResponse> {
        self.client.get_account(v1::GetAccountRequest { account: account.into() }).await
    }

    async fn find(&self, text: String, most: usize) -> Result<()> {
        let v1::GetAccountResponse { mut characters, ban } = self.account(&text).await?;
        let named = pages(most, async |page_token| {
            let request =
                v1::ListCharactersRequest { who: Some(Who::Name(text.clone())), page_token, page_size: 0 };
            self.client.list_characters(request).await.map(|page| (page.characters, page.next_page_token))
        });
        let named = named.await?;
        characters.extend(named.items.into_iter().filter(|it| it.account != text));
        self.print(&json!({ "characters": characters, "ban": ban, "more": named.is_cut }), |_| {
            let mut parts = vec![match &characters[..] {
                [] => format!("No character has the account or the name {text:?}."),
                found => table(CHARACTER, found.iter().map(character)),
            }];
            parts.extend(ban.as_ref().map(|ban| {
                format!("The account {text:?} is banned until {}. Reason: {:?}", end(ban), ban.reason)
            }));
            parts.extend(named.is_cut.then(|| "There are more; raise --limit.".into()));
            parts.join("\n\n")
        })
    }

    async fn kick(&self, Rebuke { account, reason }: Rebuke) -> Result<()> {
        let request = v1::KickAccountRequest { account: account.clone(), reason, ..Default::default() };
        let kicked = self.write(async |client, request_id| {
            client.kick_account(v1::KickAccountRequest { request_id, ..request }).await
        });
        self.print(&kicked.await?, |kicked| match &kicked.characters[..] {
            [] => format!("Nobody of the account {account:?} is online. `marchland players find` gives a name's account."),
            characters => format!("Kicked {}.", names(characters)),
        })
    }

    async fn ban(
        &self,
        BanArgs { rebuke: Rebuke { account, reason }, length, until, forever }: BanArgs,
    ) -> Result<()> {
        let from_now = length.map(|length| u128::from(self.client.env.wall_clock()) + length.as_millis());
        // A config file may give a length, which the other two flags override.
        let until = until
            .map(|until| until.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis())
            .or(from_now)
            .filter(|_| !forever);
        let ban = v1::Ban {
            until_unix_millis: until.map(|it| it.try_into().unwrap_or(i64::MAX)),
            account: account.clone(),
            reason,
        };
        let (is_known, until) = (!self.account(&account).await?.characters.is_empty(), end(&ban));
        let banned = self.write(async |client, request_id| {
            client.ban_account(v1::BanAccountRequest { ban: Some(ban), request_id }).await
        });
        self.print(&banned.await?, |banned| {
            let more = match &banned.characters[..] {
                [] if is_known => String::new(),
                [] => " It has no character; `marchland players find` gives a name's account.".into(),
                characters => format!(" Kicked {}.", names(characters)),
            };
            format!("Banned the account {account:?} until {until}.{more}")
        })
    }

    async fn export(&self, account: String) -> Result<()> {
        let all = pages(usize::MAX, async |page_token| {
            let mut page = self
                .client
                .export_account(v1::ExportAccountRequest { account: account.clone(), page_token })
                .await?;
            let next = std::mem::take(&mut page.next_page_token);
            Ok((vec![page], next))
        });
        let all = all.await?.items;
        let export = json!({
            "account": account,
            "ban": all.iter().find_map(|page| page.ban.as_ref()),
            "characters": all.iter().flat_map(|page| &page.characters).collect::<Vec<_>>(),
            "letters": all.iter().flat_map(|page| &page.letters).collect::<Vec<_>>(),
        });
        self.print(&export, |export| format!("{export:#}"))
    }

    async fn erase(&self, account: String, is_confirmed: bool) -> Result<()> {
        if !is_confirmed {
            let characters = self.account(&account).await?.characters;
            if !self.json && !characters.is_empty() {
                writeln!(io::stdout(), "{}\n", table(CHARACTER, characters.iter().map(character)))?;
            }
            ensure!(
                !characters.is_empty(),
                "the account {account:?} has no character; `marchland players find` gives a name's account. To erase its ban and what is left in the files, add --yes"
            );
            bail!(
                "this would delete the account {account:?} and its characters ({}) for good; to do so, add --yes",
                characters.len()
            );
        }
        let request = v1::EraseAccountRequest { account: account.clone(), ..Default::default() };
        let erased = self.write(async |client, request_id| {
            client.erase_account(v1::EraseAccountRequest { request_id, ..request }).await
        });
        self.print(&erased.await?, |erased| {
            format!(
                "Erased the account {account:?} and its characters ({}). Each coordinator logs when its files are rid \
                 of them. Backups still have them.",
                erased.character_ids.len()
            )
        })
    }
}

fn character(it: &v1::Character) -> [String; 5] {
    let state = if it.online { "online" } else { "offline" };
    [printable(&it.account), printable(&it.name), state.into(), place(&it.location), it.id.clone()]
}

fn names(characters: &[v1::Character]) -> String {
    characters.iter().map(|it| format!("{:?}", it.name)).collect::<Vec<_>>().join(", ")
}

fn end(ban: &v1::Ban) -> String {
    ban.until_unix_millis.map_or("it is lifted".into(), |until| time(until.cast_unsigned()))
}
