//! The relations of `pg_catalog` that no DDL changes: types, functions, the database, and settings.

use freshet_expr::resolve::Kind;
use freshet_expr::{ARRAY_INPUT, Volatility, signatures};
use freshet_value::Datum::{self, Bool, Int, Text};
use freshet_value::{Arena, Array, Type};

use super::{Emit, PG_CATALOG, Relation, Viewer, oid, relation};
use crate::DATABASE;
use crate::builtin::DATABASE_ID;
use crate::builtin::roles::FIRST_ROLE;

pub(super) const HEAP: i64 = 2;
pub(super) const BTREE: i64 = 403;
const DEFAULT_COLLATION: i64 = 100;
const C_COLLATION: i64 = 950;

pub(super) const RELATIONS: &[Relation] = &[
    relation(
        1040,
        "pg_type",
        "oid oid, typname name, typnamespace oid, typowner oid, typlen int2, typbyval bool, typtype char, \
         typcategory char, typisdefined bool = t, typdelim char = ',', typrelid oid = 0, typelem oid, typarray oid, \
         typinput regproc, typstorage char, typnotnull bool = f, typbasetype oid = 0, typtypmod int4 = -1, \
         typndims int4 = 0, typcollation oid, typdefault text = NULL, typacl text[] = NULL",
        types,
    ),
    relation(
        1041,
        "pg_proc",
        "oid oid, proname name, pronamespace oid, proowner oid, prolang oid = 12, prokind char, prosecdef bool = f, \
         proisstrict bool, proretset bool, provolatile char, proparallel char = s, pronargs int2, prorettype oid, \
         proargtypes oidvector, proallargtypes oid[] = NULL, proargmodes char[] = NULL, proargnames text[] = NULL, \
         prosrc text, proconfig text[] = NULL, proacl text[] = NULL",
        functions,
    ),
    relation(1042, "pg_language", "oid oid = 12, lanname name = internal, lanispl bool = f", |_, emit| emit(&[])),
    relation(1043, "pg_am", "oid oid, amname name, amtype char", |_, emit| {
        emit(&[Int(HEAP), Text("heap"), Text("t")]);
        emit(&[Int(BTREE), Text("btree"), Text("i")]);
    }),
    relation(
        1044,
        "pg_collation",
        "oid oid, collname name, collnamespace oid, collowner oid, collprovider char = c, \
         collisdeterministic bool = t, collencoding int4 = -1, collcollate text = C, collctype text = C, \
         colliculocale text = NULL",
        |_, emit| {
            for (number, name) in [(DEFAULT_COLLATION, "default"), (C_COLLATION, "C"), (951, "POSIX")] {
                emit(&[Int(number), Text(name), Int(oid(PG_CATALOG)), Int(oid(FIRST_ROLE))]);
            }
        },
    ),
    relation(
        1045,
        "pg_database",
        "oid oid, datname name, datdba oid, encoding int4 = 6, datlocprovider char = c, datistemplate bool = f, \
         datallowconn bool = t, datconnlimit int4 = -1, dattablespace oid = 1663, datcollate text = C, \
         datctype text = C, daticulocale text = NULL, datacl text[] = NULL",
        |_, emit| emit(&[Int(oid(DATABASE_ID)), Text(DATABASE), Int(oid(FIRST_ROLE))]),
    ),
    relation(
        1046,
        "pg_tablespace",
        "oid oid = 1663, spcname name = pg_default, spcowner oid, spcacl text[] = NULL, spcoptions text[] = NULL",
        |_, emit| emit(&[Int(oid(FIRST_ROLE))]),
    ),
    relation(
        1047,
        "pg_settings",
        "name text, setting text, unit text = NULL, short_desc text, source text, boot_val text",
        |viewer, emit| {
            for [name, value, default, about] in &(viewer.settings)() {
                emit(
                    &[name.as_str(), value, about, if value == default { "default" } else { "session" }, default]
                        .map(Text),
                );
            }
        },
    ),
];

pub(super) fn collation(ty: &Type) -> i64 {
    match ty.element().unwrap_or(ty) {
        Type::Text | Type::Varchar(_) | Type::Char(_) => DEFAULT_COLLATION,
        Type::Name => C_COLLATION,
        _ => 0,
    }
}

/// What PostgreSQL says of the type: plain, main or extended.
pub(super) fn storage(ty: &Type) -> &'static str {
    match ty {
        Type::Numeric(_) => "m",
        _ if ty.size() > 0 => "p",
        _ => "x",
    }
}

fn category(ty: &Type) -> &'static str {
    use Type::*;
    match ty {
        Array(_) | Int2Vector | OidVector => "A",
        Bool => "B",
        Date | Time | Timestamp | TimestampTz => "D",
        Int2 | Int4 | Int8 | Oid | Float4 | Float8 | Numeric(_) | Reference(_) => "N",
        Record(_) => "P",
        Text | Name | Varchar(_) | Char(_) => "S",
        Interval => "T",
        Bytea | Uuid | Json | Jsonb => "U",
        Unknown => "X",
        Letter => "Z",
    }
}

fn types(_: &Viewer, emit: Emit) {
    let arena = Arena::new();
    let arrays = Type::scalars().filter(|ty| *ty != Type::Unknown).map(Type::array_of);
    for ty in Type::scalars().chain(arrays) {
        let (is_array, is_pseudo) =
            (ty.element().is_some(), ["P", "X"].contains(&category(ty.element().unwrap_or(&ty))));
        let (input, input_name) = if is_array { ARRAY_INPUT } else { (0, "-") };
        emit(&[
            Int(ty.oid().into()),
            Text(&ty.catalog_name()),
            Int(oid(PG_CATALOG)),
            Int(oid(FIRST_ROLE)),
            Int(ty.size().into()),
            Bool((1..=8).contains(&ty.size())),
            Text(if is_pseudo { "p" } else { "b" }),
            Text(category(&ty)),
            Int(if category(&ty) == "A" { ty.member(0).oid().into() } else { 0 }),
            Int(if is_array || ty == Type::Unknown { 0 } else { Type::array_of(ty.clone()).oid().into() }),
            Datum::Record(Array::new([Int(input), Text(input_name)], &arena)),
            Text(storage(&ty)),
            Int(collation(&ty)),
        ]);
    }
}

fn functions(_: &Viewer, emit: Emit) {
    let arena = Arena::new();
    for function in signatures() {
        emit(&[
            Int(function.oid),
            Text(function.name),
            Int(oid(PG_CATALOG)),
            Int(oid(FIRST_ROLE)),
            Text(match function.kind {
                Kind::Scalar | Kind::Table => "f",
                Kind::Aggregate => "a",
                Kind::Window => "w",
            }),
            Bool(function.strict),
            Bool(function.kind == Kind::Table),
            Text(match function.volatility {
                Volatility::Immutable => "i",
                Volatility::Stable => "s",
                Volatility::Volatile => "v",
            }),
            Int(function.parameters.len() as i64),
            Int(function.result.0.into()),
            Datum::Array(Array::new(function.parameters.iter().map(|(ty, _)| Int((*ty).into())), &arena)),
            Text(function.name),
        ]);
    }
}
