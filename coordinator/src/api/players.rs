//! `PlayerService`.

use marchland_proto::v1::{self, player_service_server::PlayerService};
use marchland_shared::{
    model::{Ban, CHARACTERS, Character, EntityId, Reason, Refusal, Request as RequestKey, Who},
    protocol::{
        node::Operation,
        store::{self, Command, Erasure},
    },
};
use tonic::Request;
use tracing::Span;

use super::{Api, call::Reply, entities::about, parse, present, write::Step};
use crate::store::{Found, Query};

const REASON_BYTES: usize = 256;
const KICKED: &str = "an operator has ended this stay";

#[tonic::async_trait]
impl PlayerService for Api {
    async fn list_online(&self, request: Request<v1::ListOnlineRequest>) -> Reply<v1::ListOnlineResponse> {
        self.serve(request, |request| self.online(request)).await
    }

    async fn get_account(&self, request: Request<v1::GetAccountRequest>) -> Reply<v1::GetAccountResponse> {
        self.serve(request, async |it| {
            let account = self.account(&it.account).await?;
            let ban = self.ban_of(account).await?.filter(|ban| ban.holds_at(self.services.env.wall_clock()));
            let characters = self.characters_of(account).await?.into_iter().map(present::character).collect();
            Ok(v1::GetAccountResponse { characters, ban: ban.map(present::ban) })
        })
        .await
    }

    async fn kick_account(&self, request: Request<v1::KickAccountRequest>) -> Reply<v1::KickAccountResponse> {
        self.serve(request, async |it| {
            let request = parse::request(&self.services.env, &it.request_id, "KickAccount", &it)?;
            let why = Some(reason(&it.reason)?).filter(|why| !why.is_empty()).unwrap_or(KICKED);
            let account = self.account(&it.account).await?;
            if self.is_done(request).await? {
                return Ok(v1::KickAccountResponse::default());
            }
            let characters = self.kick(request, account, why).await?;
            self.execute(Command::Finish(request)).await?;
            Ok(v1::KickAccountResponse { characters })
        })
        .await
    }

    async fn ban_account(&self, request: Request<v1::BanAccountRequest>) -> Reply<v1::BanAccountResponse> {
        self.serve(request, |request| self.ban(request)).await
    }

    async fn unban_account(
        &self,
        request: Request<v1::UnbanAccountRequest>,
    ) -> Reply<v1::UnbanAccountResponse> {
        self.serve(request, async |it| {
            let request = parse::request(&self.services.env, &it.request_id, "UnbanAccount", &it)?;
            self.execute(Command::Ban(request, Ban::key_of(self.account(&it.account).await?), None)).await?;
            Ok(v1::UnbanAccountResponse {})
        })
        .await
    }

    async fn list_bans(&self, request: Request<v1::ListBansRequest>) -> Reply<v1::ListBansResponse> {
        self.serve(request, |request| self.bans(request)).await
    }

    async fn export_account(
        &self,
        request: Request<v1::ExportAccountRequest>,
    ) -> Reply<v1::ExportAccountResponse> {
        self.serve(request, |request| self.export(request)).await
    }

    async fn erase_account(
        &self,
        request: Request<v1::EraseAccountRequest>,
    ) -> Reply<v1::EraseAccountResponse> {
        self.serve(request, |request| self.erase(request)).await
    }
}

fn reason(text: &str) -> Result<&str, Refusal> {
    match text.len() {
        ..=REASON_BYTES => Ok(text),
        length => {
            Err(Reason::OverLimit
                .because(format!("reason is {length} bytes, and the limit is {REASON_BYTES}")))
        }
    }
}

impl Api {
    /// Checks that a call names an account, and that the cluster keeps accounts. Its length is the game's choice.
    pub(super) async fn account<'a>(&self, account: &'a str) -> Result<&'a str, Refusal> {
        let account = parse::required("account", Some(account).filter(|it| !it.is_empty()))?;
        self.require_second_version("players can be managed").await.map(|()| account)
    }

    pub(super) async fn characters_of(&self, account: &str) -> Result<Vec<Character>, Refusal> {
        let find = || self.services.store.characters(Who::Account(account.into()), None, CHARACTERS.into());
        Ok(self.services.groups.retry(find).await?.items)
    }

    /// An account's ban, even if that has ended.
    pub(super) async fn ban_of(&self, account: &str) -> Result<Option<Ban>, Refusal> {
        Ok(self.look_up(&Query::of_account(account)).await?.ban)
    }

    async fn is_done(&self, request: RequestKey) -> Result<bool, Refusal> {
        match self.look_up(&Query { request: Some(request.id), ..Query::default() }).await?.outcome {
            Some(outcome) if outcome.request != request => Err(Refusal::request_id_reused()),
            outcome => Ok(outcome.is_some()),
        }
    }

    async fn execute(&self, command: Command) -> Result<store::Reply, Refusal> {
        match self.services.groups.retry(|| self.services.store.execute(&command)).await? {
            store::Reply::Refused(refusal) => Err(refusal),
            reply => Ok(reply),
        }
    }

    /// Makes a write on a character. Returns false if that has been deleted meanwhile.
    async fn write_character(
        &self,
        request: RequestKey,
        id: EntityId,
        operation: Operation,
    ) -> Result<bool, Refusal> {
        let plan = |found: &Found| {
            let stored = found.entity.as_ref().ok_or_else(|| Refusal::no_entity(id))?;
            Ok(Step::at(stored, operation.clone()).patiently())
        };
        match self.write(request.part(id.as_bytes()), about(id), &Span::none(), plan).await {
            Err(Refusal { reason: Reason::EntityNotFound, .. }) => Ok(false),
            written => written.map(|_| true),
        }
    }

    async fn kick(
        &self,
        request: RequestKey,
        account: &str,
        why: &str,
    ) -> Result<Vec<v1::Character>, Refusal> {
        let mut kicked = Vec::new();
        for character in self.characters_of(account).await?.into_iter().filter(|it| it.is_online) {
            if self.write_character(request, character.id, Operation::Kick(character.id, why.into())).await? {
                kicked.push(v1::Character { online: false, ..present::character(character) });
            }
        }
        Ok(kicked)
    }

    /// The ban is stored before the characters are read. So a login that the kick misses finds the ban, since a gateway
    /// reads the character once more after it has entered.
    async fn ban(&self, call: v1::BanAccountRequest) -> Result<v1::BanAccountResponse, Refusal> {
        let ban = parse::required("ban", call.ban)?;
        // A caller that bans for a week works the end out anew when it repeats the call.
        let timeless = v1::Ban { until_unix_millis: ban.until_unix_millis.and(Some(0)), ..ban.clone() };
        let request = parse::request(&self.services.env, &call.request_id, "BanAccount", &timeless)?;
        let v1::Ban { account, until_unix_millis, reason: why } = ban;
        let until = until_unix_millis.map(|until| {
            let allowed = self.services.env.wall_clock()..Ban::LATEST;
            u64::try_from(until).ok().filter(|until| allowed.contains(until)).ok_or_else(|| {
                Reason::Malformed.because(
                    "a ban must end in the future, and before the year 10000; the time is in milliseconds",
                )
            })
        });
        let ban = Ban {
            account: self.account(&account).await?.into(),
            until: until.transpose()?,
            reason: reason(&why)?.into(),
        };
        let why = ban.to_string();
        self.execute(Command::Ban(request, Ban::key_of(&account), Some(ban))).await?;
        // This may be a late repeat, of a ban that has been lifted since.
        let characters = match self.ban_of(&account).await? {
            Some(_) => self.kick(request, &account, &why).await?,
            None => Vec::new(),
        };
        Ok(v1::BanAccountResponse { characters })
    }

    async fn erase(&self, call: v1::EraseAccountRequest) -> Result<v1::EraseAccountResponse, Refusal> {
        let request = parse::request(&self.services.env, &call.request_id, "EraseAccount", &call)?;
        let (account, mut character_ids) = (self.account(&call.account).await?, Vec::new());
        if self.is_done(request).await? {
            return Ok(v1::EraseAccountResponse::default());
        }
        for Character { id, .. } in self.characters_of(account).await? {
            character_ids.extend(
                self.write_character(request, id, Operation::Delete(id)).await?.then(|| id.to_string()),
            );
        }
        let generations = self.look_up(&Query::of_account(account)).await?.generations.unwrap_or_default();
        let characters = generations.retired_ids(account).collect();
        let mut erasure = Erasure { request, account: Ban::key_of(account), characters, after: None };
        while let store::Reply::Unfinished(after) = self.execute(Command::Erase(erasure.clone())).await? {
            erasure.after = Some(after);
        }
        Ok(v1::EraseAccountResponse { character_ids })
    }
}
