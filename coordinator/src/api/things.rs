//! Things by name, and their tables.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use marchland_proto::v1;
use marchland_shared::{
    model::{Reason, Refusal, Thing},
    protocol::node::{Answer, ReadRows, RowPage},
};

use super::{Api, budget::Charge, parse};

impl Api {
    /// Only nodes know which classes are of things, so they check that.
    pub(super) async fn named(&self, given: Option<v1::Thing>) -> Result<Thing, Refusal> {
        let v1::Thing { class_name, name } = parse::required("thing", given)?;
        self.manifest().await?.class(&class_name)?;
        self.check_second_version("there are things only after `marchland upgrade finalize`")?;
        let thing = Thing::new(&class_name, &name);
        thing.check_name().map(|()| thing)
    }

    pub(super) async fn thing(
        &self,
        call: v1::GetThingRequest,
    ) -> Result<(v1::GetThingResponse, Charge), Refusal> {
        let thing = self.named(call.thing).await?;
        match self.entity(v1::GetEntityRequest { id: thing.id().to_string() }).await {
            Ok((found, charge)) => Ok((v1::GetThingResponse { entity: found.entity }, charge)),
            Err(Refusal { reason: Reason::EntityNotFound, .. }) => {
                Err(Reason::EntityNotFound.because(format!("there is no {thing}")))
            }
            Err(refusal) => Err(refusal),
        }
    }

    /// Only a thing's node has its indexes, so this activates the thing.
    pub(super) async fn rows(
        &self,
        call: v1::ListRowsRequest,
    ) -> Result<(v1::ListRowsResponse, Charge), Refusal> {
        let given = |text: String| (!text.is_empty()).then_some(text);
        let after = parse::page_token::<String>("rows", &call.page_token)?.map(|token| BASE64.decode(token));
        let after = after.transpose().map_err(|_| Reason::Malformed.because("page_token is damaged"))?;
        let read = ReadRows {
            thing: self.named(call.thing).await?,
            table: call.table,
            index: given(call.index),
            bounds: [call.from_json, call.to_json].map(given),
            descending: call.descending,
            most: parse::page_size(call.page_size)?,
            after: after.map(Into::into),
        };
        let section = self.cluster().await?.section_size.of_location(&read.thing.location());
        let (env, _turn) = (&self.services.env, self.budget.begin_list(&self.services.env).await?);
        let (began, mut backoff) = (env.now(), env.backoff());
        let RowPage { rows, next, total } = loop {
            self.check_quarantine(section)?;
            match self.services.router.send(section, None, read.clone()).await {
                Answer::Rows(page) => break page,
                Answer::Refused(refusal) => return Err(refusal),
                _ => self.check_for_nodes(began)?,
            }
            backoff.pause().await;
        };
        let charge = self.budget.charge(rows.iter().map(String::len).sum())?;
        let next_page_token =
            next.map(|next| format!("rows:{}", BASE64.encode(&next[..]))).unwrap_or_default();
        Ok((v1::ListRowsResponse { rows_json: rows, next_page_token, table_rows: total }, charge))
    }
}
