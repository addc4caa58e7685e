//! The canonical text of a path.

use std::fmt::{self, Display, Formatter};

use super::{JsonPath, LAST_LEVEL, Node, Predicate, Step};
use crate::json::write_string;

/// How tightly what needs no brackets binds.
const TIGHTEST: u8 = 6;

impl Display for JsonPath {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_strict { "strict " } else { "" }, self.root.under(TIGHTEST))
    }
}

fn quoted(text: &str) -> String {
    let mut out = String::new();
    write_string(text, &mut out);
    out
}

fn bracketed(inner: &dyn Display, has_brackets: bool) -> impl Display {
    fmt::from_fn(move |f| if has_brackets { write!(f, "({inner})") } else { inner.fmt(f) })
}

impl Node {
    /// How tightly it binds. `None` if it never has brackets.
    fn binding(&self) -> Option<u8> {
        match self {
            Self::Predicate(predicate) => predicate.binding(),
            Self::Arithmetic("+" | "-", _) => Some(3),
            Self::Arithmetic(..) => Some(4),
            Self::Sign(..) => Some(5),
            _ => None,
        }
    }

    fn under(&self, outer: u8) -> impl Display {
        bracketed(self, self.binding().is_some_and(|own| own <= outer))
    }
}

impl Predicate {
    fn binding(&self) -> Option<u8> {
        match self {
            Self::Or(_) => Some(0),
            Self::And(_) => Some(1),
            Self::Compare(..) | Self::StartsWith(..) => Some(2),
            Self::LikeRegex { .. } => Some(TIGHTEST),
            _ => None,
        }
    }

    fn under(&self, outer: u8) -> impl Display {
        bracketed(self, self.binding().is_some_and(|own| own <= outer))
    }
}

impl Display for Node {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let own = self.binding().unwrap_or(TIGHTEST);
        match self {
            Self::Root => f.write_str("$"),
            Self::Current => f.write_str("@"),
            Self::Last => f.write_str("last"),
            Self::Variable(name) => write!(f, "${}", quoted(name)),
            Self::Null => f.write_str("null"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Number(digits) => f.write_str(digits),
            Self::String(content) => f.write_str(&quoted(content)),
            Self::Chain(head, steps) => {
                let has_brackets = head.binding().is_some() || matches!(**head, Self::Number(_) | Self::Predicate(_));
                write!(f, "{}", bracketed(head, has_brackets))?;
                steps.iter().try_for_each(|step| step.fmt(f))
            }
            Self::Sign(sign, operand) => write!(f, "{sign}{}", operand.under(own)),
            Self::Arithmetic(symbol, sides) => write!(f, "{} {symbol} {}", sides[0].under(own), sides[1].under(own)),
            Self::Predicate(predicate) => predicate.fmt(f),
        }
    }
}

impl Display for Predicate {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let own = self.binding().unwrap_or(TIGHTEST);
        match self {
            Self::And(terms) => write!(f, "{} && {}", terms[0].under(own), terms[1].under(own)),
            Self::Or(terms) => write!(f, "{} || {}", terms[0].under(own), terms[1].under(own)),
            Self::Not(operand) => write!(f, "!({operand})"),
            Self::IsUnknown(operand) => write!(f, "({operand}) is unknown"),
            Self::Exists(operand) => write!(f, "exists ({operand})"),
            Self::Compare(symbol, left, right) => write!(f, "{left} {symbol} {right}"),
            Self::StartsWith(whole, start) => write!(f, "{whole} starts with {start}"),
            Self::LikeRegex { subject, pattern, flags } => {
                write!(f, "{} like_regex {}", subject.under(own), quoted(pattern))?;
                if flags.is_empty() { Ok(()) } else { write!(f, " flag \"{flags}\"") }
            }
        }
    }
}

impl Display for Step {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let level = |level: &u32| if *level == LAST_LEVEL { "last".into() } else { level.to_string() };
        match self {
            Self::Key(key) => write!(f, ".{}", quoted(key)),
            Self::AnyKey => f.write_str(".*"),
            Self::AnyElement => f.write_str("[*]"),
            Self::Elements(subscripts) => {
                for (index, (first, last)) in subscripts.iter().enumerate() {
                    write!(f, "{}{first}", if index == 0 { "[" } else { "," })?;
                    last.iter().try_for_each(|last| write!(f, " to {last}"))?;
                }
                f.write_str("]")
            }
            Self::Descend(0, LAST_LEVEL) => f.write_str(".**"),
            Self::Descend(first, last) if first == last => write!(f, ".**{{{}}}", level(first)),
            Self::Descend(first, last) => write!(f, ".**{{{} to {}}}", level(first), level(last)),
            Self::Filter(condition) => write!(f, "?({condition})"),
            Self::Method(method) => write!(f, ".{}()", method.name()),
            Self::Datetime(template) => write!(f, ".datetime({})", template.as_deref().map(quoted).unwrap_or_default()),
        }
    }
}
