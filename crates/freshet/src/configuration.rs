//! The flags of `freshet serve`, from the environment and from a file too. A flag overrides its variable, and that its
//! line in the file. All three follow from the flags' declarations, so a new flag needs nothing here.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};
use freshet_value::{Error, Result, SqlState};
use toml_edit::{DocumentMut, Item, Value};

const PREFIX: &str = "FRESHET_";
/// The flag `--set`, which is a table in the file and a family of variables.
const SET: &str = "set";

pub const HELP: &str = "Each flag can be an environment variable, or a line in the --config file:

  data-dir = \"/var/lib/freshet\"
  availability-zones = [\"east\", \"west\"]
  [set]
  statement_timeout = \"30s\"

A flag overrides a variable, and a variable the file. FRESHET_SET_NAME=VALUE is --set name=VALUE.";

/// Gives `--data-dir` the variable `FRESHET_DATA_DIR`, and so on.
pub fn with_variable(flag: Arg) -> Arg {
    match flag.get_long().filter(|name| *name != SET && !flag.is_hide_set()) {
        Some(name) => {
            let variable: &'static str = format!("{PREFIX}{}", name.to_uppercase().replace('-', "_")).leak();
            flag.env(variable).hide_env_values(true)
        }
        None => flag,
    }
}

/// The program's arguments, with flags for what only the file or a `FRESHET_SET_` variable says.
pub fn complete(command: &Command, mut arguments: Vec<OsString>) -> Result<Vec<OsString>> {
    // What is wrong with them is reported when they are parsed in earnest.
    let matches = command.clone().ignore_errors(true).try_get_matches_from(&arguments).unwrap_or_default();
    let (Some(("serve", given)), Some(serve)) = (matches.subcommand(), command.find_subcommand("serve")) else {
        return Ok(arguments);
    };
    let mut added = match given.try_get_one::<PathBuf>("config").ok().flatten() {
        Some(path) => from_file(path, [command, serve], given).map_err(|problem| {
            Error::new(SqlState::CONFIG_FILE_ERROR, format!("{}: {problem}", path.display()))
                .with_hint("`freshet serve --help` lists the flags, and shows such a file.")
        })?,
        None => Vec::new(),
    };
    for (name, value) in std::env::vars_os() {
        let setting = name.to_str().and_then(|name| name.strip_prefix("FRESHET_SET_")).map(str::to_lowercase);
        added.extend(setting.map(|setting| format!("--{SET}={setting}={}", value.to_string_lossy())));
    }
    // Of two values for one setting the later counts.
    let after = arguments.iter().position(|argument| argument == "serve").map_or(arguments.len(), |place| place + 1);
    arguments.splice(after..after, added.into_iter().map(OsString::from));
    Ok(arguments)
}

fn from_file(path: &Path, commands: [&Command; 2], given: &ArgMatches) -> Result<Vec<String>, String> {
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string())?;
    let document: DocumentMut = text.parse().map_err(|error: toml_edit::TomlError| error.to_string())?;
    let mut flags = Vec::new();
    for (key, item) in document.iter() {
        if let Some(settings) = item.as_table_like().filter(|_| key == SET) {
            for (name, value) in settings.iter() {
                flags.push(format!("--{SET}={name}={}", values(name, value)?.join(",")));
            }
            continue;
        }
        let name = key.replace('_', "-");
        let is_it = |flag: &&Arg| flag.get_long() == Some(&name) && name != "config";
        let flag = commands.iter().flat_map(|command| command.get_arguments()).find(is_it);
        let flag = flag.ok_or_else(|| format!("there is no flag \"{key}\"; a setting of SQL's goes under [{SET}]"))?;
        let source = given.value_source(flag.get_id().as_str());
        match (flag.get_action().takes_values(), item.as_bool()) {
            _ if source.is_some_and(|source| source != ValueSource::DefaultValue) => {}
            (true, _) => flags.extend(values(key, item)?.iter().map(|value| format!("--{name}={value}"))),
            (false, Some(is_on)) => flags.extend(is_on.then(|| format!("--{name}"))),
            (false, None) => return Err(format!("\"{key}\" must be true or false")),
        }
    }
    Ok(flags)
}

fn values(key: &str, item: &Item) -> Result<Vec<String>, String> {
    let text = |value: &Value| match value {
        Value::String(text) => Some(text.value().clone()),
        Value::Integer(number) => Some(number.value().to_string()),
        Value::Float(number) => Some(number.value().to_string()),
        Value::Boolean(truth) => Some(truth.value().to_string()),
        Value::Datetime(_) | Value::Array(_) | Value::InlineTable(_) => None,
    };
    let texts = match item.as_value() {
        Some(Value::Array(values)) => values.iter().map(text).collect(),
        value => value.and_then(text).map(|text| vec![text]),
    };
    texts.ok_or_else(|| format!("\"{key}\" must be a text, a number, true or false, or a list of those"))
}
