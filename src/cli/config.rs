//! The `--config` file. Its keys are the names of flags, and its values become their defaults.
//!
//! A key at the top is for every command that has the flag. One in a table, such as `[node]`, is
//! for that command alone, so one file can serve both roles.

use std::{collections::BTreeMap, error::Error, fs, ops::Range, path::Path};

use anyhow::{Result, anyhow};
use clap::{Arg, Command};
use toml::de::{DeTable, DeValue};

#[derive(Default)]
pub struct Config {
    values: BTreeMap<String, Vec<String>>,
    tables: BTreeMap<String, Config>,
}

/// What is wrong, and where in the text.
type Mistake = (Range<usize>, String);

impl Config {
    pub fn read(path: &Path, grammar: &Command) -> Result<Self> {
        let text = fs::read_to_string(path)
            .map_err(|error| anyhow!("cannot read the config file {}: {error}", path.display()))?;
        Self::parse(&text, grammar).map_err(|(span, why)| {
            let line = 1 + text.bytes().take(span.start).filter(|byte| *byte == b'\n').count();
            anyhow!("{}:{line}: {why}", path.display())
        })
    }

    fn parse(text: &str, grammar: &Command) -> Result<Self, Mistake> {
        let table = DeTable::parse(text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let start = text[..text.floor_char_boundary(span.start)].rfind('\n').map_or(0, |at| at + 1);
            let key = text[start..].split(['=', '\n']).next().unwrap_or_default().trim();
            (span, format!("{key:?}: {}", error.message()))
        })?;
        Self::of(table.get_ref(), grammar)
    }

    fn of(table: &DeTable, command: &Command) -> Result<Self, Mistake> {
        let mut config = Self::default();
        for (key, value) in table {
            let (name, at) = (key.get_ref().replace('_', "-"), |why| (key.span(), why));
            if let (DeValue::Table(inner), Some(command)) = (value.get_ref(), command.find_subcommand(&name))
            {
                config.tables.insert(name, Self::of(inner, command)?);
                continue;
            }
            let flags = flags(command, &name);
            if flags.is_empty() {
                return Err(at(format!("unknown key {:?}; a key is the name of a flag", key.get_ref())));
            }
            let checked = words(value.get_ref()).and_then(|words| {
                flags.iter().try_for_each(|flag| check(flag, &words))?;
                Ok(words)
            });
            let words = checked.map_err(|why| at(format!("{:?}: {why}", key.get_ref())))?;
            if config.values.insert(name, words).is_some() {
                return Err(at(format!("{:?} is set twice", key.get_ref())));
            }
        }
        Ok(config)
    }

    pub fn as_defaults(&self, command: Command) -> Command {
        let default = |arg: Arg| match arg.get_long().and_then(|flag| self.values.get(flag)) {
            Some(words) => arg.required(false).default_values(words),
            None => arg,
        };
        command.mut_args(default).mut_subcommands(|command| {
            let command = self.as_defaults(command);
            match self.tables.get(command.get_name()) {
                Some(table) => table.as_defaults(command),
                None => command,
            }
        })
    }
}

/// The flags of this name in a command and the commands under it.
fn flags<'a>(command: &'a Command, name: &str) -> Vec<&'a Arg> {
    let own = command.get_arguments().filter(|arg| arg.get_long() == Some(name) && name != "config");
    own.chain(command.get_subcommands().flat_map(|inner| flags(inner, name))).collect()
}

/// A value as it would be typed after its flag.
fn words(value: &DeValue) -> Result<Vec<String>, String> {
    let word = |value: &DeValue| match value {
        DeValue::String(text) => Ok(text.to_string()),
        DeValue::Integer(number) => Ok(number.to_string()),
        DeValue::Float(number) => Ok(number.to_string()),
        DeValue::Boolean(on) => Ok(on.to_string()),
        other => Err(format!("a flag takes no {}", other.type_str())),
    };
    match value {
        DeValue::Array(list) if list.is_empty() => Err("the list is empty".into()),
        DeValue::Array(list) => list.iter().map(|item| word(item.get_ref())).collect(),
        single => Ok(vec![word(single)?]),
    }
}

fn check(flag: &Arg, words: &[String]) -> Result<(), String> {
    if words.len() > 1 && !matches!(flag.get_action(), clap::ArgAction::Append) {
        return Err("it takes one value, not a list".into());
    }
    let value = Arg::new("value").value_parser(flag.get_value_parser().clone());
    let value = value.value_delimiter(flag.get_value_delimiter()).action(clap::ArgAction::Append);
    let line = ["", "--"].into_iter().chain(words.iter().map(String::as_str));
    Command::new("").arg(value).try_get_matches_from(line).map(drop).map_err(|error| {
        error.source().map_or_else(|| format!("{:?} is not valid", words.join(",")), ToString::to_string)
    })
}
