//! What every client command has: a connection, the shared flags, and a way to print.

use std::{
    io::{self, Write},
    time::{Duration, UNIX_EPOCH},
};

use anyhow::{Result, ensure};
use comfy_table::{Table, presets};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use marchland_proto::v1;
use marchland_shared::{model::Ban, net::Connector};
use serde::Serialize;

use super::connection::{Client, Unknown};
use crate::{
    cli::{ClientArgs, Point},
    security::File,
};

pub struct Session {
    pub client: Client,
    pub world: String,
    pub json: bool,
    request_id: String,
}

impl Session {
    pub fn new(args: ClientArgs) -> Result<Self> {
        let mut client = Client::new(args.endpoint, args.timeout);
        if let Some(path) = &args.tls_ca {
            client.connector = File::read(path)?.parse(|pem| Connector::trusting(pem.as_bytes()))?;
        }
        if let Some(path) = &args.api_key_file {
            ensure!(args.tls_ca.is_some(), "a key is sent only over TLS; pass --tls-ca too");
            let header = |key: &str| {
                format!("Bearer {}", key.trim()).parse().map_err(|_| "it must hold one key alone")
            };
            client.key.insert(File::read(path)?.parse(header)?).set_sensitive(true);
        }
        let request_id = args.request_id.filter(|id| !id.is_empty()).unwrap_or_else(|| client.fresh_id());
        Ok(Self { client, world: args.world.unwrap_or_default(), json: args.json, request_id })
    }

    pub fn location(&self, Point { x, y, z }: Point) -> v1::Location {
        v1::Location { world: self.world.clone(), x, y, z }
    }

    /// Runs a write with its request id, and says how to repeat it if its outcome is unknown.
    pub async fn write<T>(&self, call: impl AsyncFnOnce(&Client, String) -> Result<T>) -> Result<T> {
        call(&self.client, self.request_id.clone()).await.map_err(|error| match error.downcast::<Unknown>() {
            Ok(why) => {
                Unknown(format!("{why}; to repeat it safely, add --request-id {:?}", self.request_id)).into()
            }
            Err(error) => error,
        })
    }

    /// Prints a response as one line of JSON, or as `text` puts it.
    pub fn print<T: Serialize>(&self, response: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        let output = if self.json { serde_json::to_string(response)? } else { text(response) };
        Ok(writeln!(io::stdout(), "{output}")?)
    }
}

/// Joins the pages of a list, until it has ended or has `most` items. `page` takes a page's token, and returns its items
/// and the next token.
pub async fn pages<T>(
    most: usize,
    page: impl AsyncFn(String) -> Result<(Vec<T>, String)>,
) -> Result<Pages<T>> {
    let (mut items, mut token) = (Vec::new(), String::new());
    loop {
        let some;
        (some, token) = page(token).await?;
        items.extend(some);
        if token.is_empty() || items.len() > most {
            let is_cut = items.len() > most;
            items.truncate(most);
            return Ok(Pages { items, is_cut });
        }
    }
}

pub struct Pages<T> {
    pub items: Vec<T>,
    /// The list has more than was asked for.
    pub is_cut: bool,
}

impl Session {
    /// Prints a list as a table, or as JSON under `name`. `none` is for an empty one.
    pub fn print_list<T: Serialize, const N: usize>(
        &self,
        name: &str,
        list: &Pages<T>,
        none: &str,
        header: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> Result<()> {
        self.print(&serde_json::json!({ name: list.items, "more": list.is_cut }), |_| match &list.items[..] {
            [] => none.into(),
            items if list.is_cut => {
                format!("{}\n\nThere are more; raise --limit.", table(header, items.iter().map(row)))
            }
            items => table(header, items.iter().map(row)),
        })
    }
}

/// A time as people read it, in UTC.
pub fn time(unix_millis: u64) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(unix_millis.min(Ban::LATEST - 1)))
        .to_string()
}

/// A progress bar. It is drawn on stderr, and only if that is a terminal.
pub fn bar(doing: &'static str, length: u64) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%")?;
    Ok(ProgressBar::new(length).with_style(style).with_message(doing).with_finish(ProgressFinish::AndClear))
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    columns(std::iter::once(header.map(String::from)).chain(rows))
}

pub fn columns<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// `REGION_STATE_WAITING_FOR_NODE` as `waiting for node`. Every enum's own name is two words.
pub fn words(variant: &str) -> String {
    variant.splitn(3, '_').last().unwrap_or_default().to_lowercase().replace('_', " ")
}
