//! A statement's options, as a connector reads them.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use freshet_value::{Error, Result, SqlState};
use serde::{Deserialize, Serialize};

/// Values by name. A name is in lower case, with one space between words. A value is a list, most often of one text.
///
/// A connection's options hold the text of its secrets, so no value is shown by `Debug` or in an error.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Options(pub BTreeMap<String, Vec<String>>);

impl Options {
    /// Refuses every option that is not among `known`.
    pub fn allow(&self, known: &[&str]) -> Result<()> {
        let Some(name) = self.0.keys().find(|name| !known.contains(&name.as_str())) else { return Ok(()) };
        Err(Error::unsupported(format!("the option {}", name.to_uppercase()))
            .with_hint(format!("The options here are {}.", known.join(", ").to_uppercase())))
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Empty if the option is absent.
    pub fn list(&self, name: &str) -> &[String] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn text(&self, name: &str) -> Result<Option<&str>> {
        match self.0.get(name).map(Vec::as_slice) {
            None => Ok(None),
            Some([text]) => Ok(Some(text)),
            Some(_) => Err(Self::invalid(name, "one value")),
        }
    }

    pub fn required(&self, name: &str) -> Result<&str> {
        self.text(name)?.ok_or_else(|| Self::invalid(name, "given"))
    }

    /// `wanted` says what the value must be: `a port number`.
    pub fn parsed<T: FromStr>(&self, name: &str, wanted: &str) -> Result<Option<T>> {
        self.text(name)?.map(|text| text.parse().map_err(|_| Self::invalid(name, wanted))).transpose()
    }

    pub fn invalid(name: &str, wanted: &str) -> Error {
        Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("{} must be {wanted}", name.to_uppercase()))
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_set().entries(self.0.keys()).finish()
    }
}
