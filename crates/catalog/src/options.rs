//! Reading a statement's list of options.

use freshet_sql::ast::NamedOption;
use freshet_value::{Error, Interval, Result, SqlState};

/// The option with each of the `known` names. Any other, or a repeated one, is an error.
pub fn pick<'a, const N: usize>(options: &'a [NamedOption], known: [&str; N]) -> Result<[Option<&'a NamedOption>; N]> {
    let mut picked = [None; N];
    for option in options {
        let name = option.name.to_uppercase();
        let Some(place) = known.iter().position(|known| *known == option.name) else {
            let hint = format!("The options here are {}.", known.join(", ").to_uppercase());
            return Err(Error::unsupported(format!("the option {name}")).with_hint(hint).at(option.position));
        };
        if picked[place].replace(option).is_some() {
            return Err(
                Error::new(SqlState::SYNTAX_ERROR, format!("{name} is given more than once")).at(option.position)
            );
        }
    }
    Ok(picked)
}

pub fn invalid(option: &NamedOption, wanted: &str) -> Error {
    let message = format!("{} must be {wanted}", option.name.to_uppercase());
    Error::new(SqlState::INVALID_PARAMETER_VALUE, message).at(option.position)
}

pub fn milliseconds(option: &NamedOption) -> Result<u64> {
    let interval = option.text().and_then(|text| Interval::parse(text).ok());
    let milliseconds = interval.and_then(|interval| u64::try_from(interval.total_micros() / 1000).ok());
    milliseconds.ok_or_else(|| invalid(option, "a length of time, such as '10s'"))
}

/// An option with no value is true.
pub fn boolean(option: &NamedOption) -> Result<bool> {
    match option.text().map(str::to_lowercase).as_deref() {
        None | Some("true" | "on" | "1") => Ok(true),
        Some("false" | "off" | "0") => Ok(false),
        Some(_) => Err(invalid(option, "true or false")),
    }
}
