//! The form of the error that ends a process.

use std::fmt::Display;

use clap::ArgMatches;
use serde_json::json;

use super::LogFormat;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum ErrorFormat {
    #[default]
    Text,
    /// A client command has `--json`.
    Json,
    /// A server has `--log-format json`.
    JsonLog,
}

impl ErrorFormat {
    /// The matches stop at a command line's first mistake, so the flags are also looked for among all of its words.
    pub(super) fn of(matches: Option<&ArgMatches>) -> Self {
        let words: Vec<_> = std::env::args_os().collect();
        let levels = || std::iter::successors(matches, |level| level.subcommand().map(|(_, inner)| inner));
        if levels().any(|it| matches!(it.try_get_one("log_format"), Ok(Some(LogFormat::Json))))
            || words.iter().any(|word| word == "--log-format=json")
            || words.windows(2).any(|pair| pair == ["--log-format", "json"])
        {
            Self::JsonLog
        } else if levels().any(|it| matches!(it.try_get_one("json"), Ok(Some(true))))
            || words.iter().any(|word| word == "--json")
        {
            Self::Json
        } else {
            Self::Text
        }
    }

    /// `reason` is one of the API's, or one of the command line's own.
    pub fn line(self, message: impl Display, reason: &str) -> String {
        match self {
            Self::Text => format!("error: {message}\n"),
            Self::Json => {
                format!("{}\n", json!({ "error": { "reason": reason, "message": message.to_string() } }))
            }
            Self::JsonLog => marchland_shared::log::json_error(&message.to_string()),
        }
    }
}
