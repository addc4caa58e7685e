//! The table of functions as `pg_proc` lists it: one entry for each name and each type that a function takes.

use std::sync::LazyLock;

use crate::definition::{Definition, Pattern, is_symbol};
use crate::resolve::Kind;
use crate::{Volatility, functions};

/// Above the built-in relations' oids, and below those of users' objects.
const FIRST_OID: i64 = 14_000;

pub struct Signature {
    /// The same only within one build.
    pub oid: i64,
    pub name: &'static str,
    pub kind: Kind,
    pub volatility: Volatility,
    pub strict: bool,
    /// Each type's oid and name.
    pub parameters: Vec<(u32, String)>,
    pub result: (u32, String),
}

pub fn signatures() -> &'static [Signature] {
    static SIGNATURES: LazyLock<Vec<Signature>> = LazyLock::new(|| {
        let mut signatures = Vec::new();
        for definition in functions::all() {
            let instances = if definition.over.is_empty() { &[Pattern::T] } else { definition.over };
            for name in definition.names().filter(|name| !is_symbol(name)) {
                for instance in instances {
                    signatures.push(describe(FIRST_OID + signatures.len() as i64, name, &definition, *instance));
                }
            }
        }
        signatures
    });
    &SIGNATURES
}

pub(crate) fn signature(oid: i64) -> Option<&'static Signature> {
    signatures().get(usize::try_from(oid - FIRST_OID).ok()?)
}

fn describe(oid: i64, name: &'static str, definition: &Definition, instance: Pattern) -> Signature {
    let ty = |pattern: &Pattern| {
        let pattern = pattern.given(instance);
        match (pattern.concrete(), pattern) {
            (Some(ty), _) => (ty.oid(), ty.to_string()),
            (_, Pattern::Element | Pattern::Ordered) => (2283, "anyelement".into()),
            (_, Pattern::AnyArray | Pattern::Stack) => (2277, "anyarray".into()),
            (_, Pattern::Enum) => (3500, "anyenum".into()),
            (_, Pattern::NonArray) => (2776, "anynonarray".into()),
            (_, Pattern::Record) => (2249, "record".into()),
            _ => (2276, "\"any\"".into()),
        }
    };
    Signature {
        oid,
        name,
        kind: definition.body.kind(),
        volatility: definition.volatility,
        strict: definition.strict,
        parameters: definition.parameters.iter().map(ty).collect(),
        result: ty(&definition.result),
    }
}
