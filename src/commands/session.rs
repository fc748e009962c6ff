//! What every client command has: a connection, the shared flags, and a way to print.

use std::io::{self, Write};

use anyhow::{Result, anyhow, ensure};
use comfy_table::{Table, presets};
use marchland_proto::v1;
use marchland_shared::net::Connector;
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
            Ok(why) => anyhow!("{why}; to repeat it safely, add --request-id {:?}", self.request_id),
            Err(error) => error,
        })
    }

    /// Prints a response as one line of JSON, or as `text` puts it.
    pub fn print<T: Serialize>(&self, response: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        let output = if self.json { serde_json::to_string(response)? } else { text(response) };
        Ok(writeln!(io::stdout(), "{output}")?)
    }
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
