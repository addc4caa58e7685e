//! SQL types, and how PostgreSQL's catalog and protocol name them.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Type {
    /// A literal or a parameter that its context has not typed yet. Its values are text.
    Unknown,
    Bool,
    Int2,
    Int4,
    Int8,
    Oid,
    Float4,
    Float8,
    /// With its precision and scale, if declared.
    Numeric(Option<(u16, i16)>),
    Text,
    Name,
    /// With its greatest length in characters, if declared.
    Varchar(Option<u32>),
    /// With the length in characters to which it is padded, if declared.
    Char(Option<u32>),
    Bytea,
    Uuid,
    Date,
    Time,
    Timestamp,
    TimestampTz,
    Interval,
    Json,
    Jsonb,
    /// Of one dimension: the element type is not an array.
    Array(Box<Type>),
    Record(Vec<Column>),
    /// `"char"`: one letter or none. Its values are text.
    Letter,
    /// Arrays that are numbered from 0, and written with spaces.
    Int2Vector,
    OidVector,
    /// An oid that is shown as a name. Its values are records of the two, so that showing one needs no catalog.
    Reference(Referent),
}

/// What a [`Type::Reference`] names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Referent {
    Relation,
    Type,
    Function,
    Schema,
    Role,
}

/// A column of a relation, or a field of a record.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub ty: Type,
    pub nullable: bool,
}

impl Column {
    /// A column that may hold NULL.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty, nullable: true }
    }

    pub fn not_null(self) -> Self {
        Self { nullable: false, ..self }
    }
}

/// What the catalog says of a type.
struct Entry {
    ty: Type,
    oid: u32,
    array_oid: u32,
    size: i16,
    catalog_name: &'static str,
    sql_name: &'static str,
}

const fn entry(ty: Type, oids: [u32; 2], size: i16, catalog_name: &'static str, sql_name: &'static str) -> Entry {
    Entry { ty, oid: oids[0], array_oid: oids[1], size, catalog_name, sql_name }
}

const VARIABLE_SIZE: i16 = -1;

/// PostgreSQL counts the header of a stored value into every type modifier.
const TYPMOD_OFFSET: i32 = 4;

static ENTRIES: [Entry; 31] = [
    entry(Type::Unknown, [705, 1009], -2, "unknown", "unknown"),
    entry(Type::Bool, [16, 1000], 1, "bool", "boolean"),
    entry(Type::Int2, [21, 1005], 2, "int2", "smallint"),
    entry(Type::Int4, [23, 1007], 4, "int4", "integer"),
    entry(Type::Int8, [20, 1016], 8, "int8", "bigint"),
    entry(Type::Oid, [26, 1028], 4, "oid", "oid"),
    entry(Type::Float4, [700, 1021], 4, "float4", "real"),
    entry(Type::Float8, [701, 1022], 8, "float8", "double precision"),
    entry(Type::Numeric(None), [1700, 1231], VARIABLE_SIZE, "numeric", "numeric"),
    entry(Type::Text, [25, 1009], VARIABLE_SIZE, "text", "text"),
    entry(Type::Name, [19, 1003], 64, "name", "name"),
    entry(Type::Varchar(None), [1043, 1015], VARIABLE_SIZE, "varchar", "character varying"),
    entry(Type::Char(None), [1042, 1014], VARIABLE_SIZE, "bpchar", "character"),
    entry(Type::Bytea, [17, 1001], VARIABLE_SIZE, "bytea", "bytea"),
    entry(Type::Uuid, [2950, 2951], 16, "uuid", "uuid"),
    entry(Type::Date, [1082, 1182], 4, "date", "date"),
    entry(Type::Time, [1083, 1183], 8, "time", "time without time zone"),
    entry(Type::Timestamp, [1114, 1115], 8, "timestamp", "timestamp without time zone"),
    entry(Type::TimestampTz, [1184, 1185], 8, "timestamptz", "timestamp with time zone"),
    entry(Type::Interval, [1186, 1187], 16, "interval", "interval"),
    entry(Type::Json, [114, 199], VARIABLE_SIZE, "json", "json"),
    entry(Type::Jsonb, [3802, 3807], VARIABLE_SIZE, "jsonb", "jsonb"),
    entry(Type::Record(Vec::new()), [2249, 2287], VARIABLE_SIZE, "record", "record"),
    entry(Type::Letter, [18, 1002], 1, "char", "\"char\""),
    entry(Type::Int2Vector, [22, 1006], VARIABLE_SIZE, "int2vector", "int2vector"),
    entry(Type::OidVector, [30, 1013], VARIABLE_SIZE, "oidvector", "oidvector"),
    entry(Type::Reference(Referent::Relation), [2205, 2210], 4, "regclass", "regclass"),
    entry(Type::Reference(Referent::Type), [2206, 2211], 4, "regtype", "regtype"),
    entry(Type::Reference(Referent::Function), [24, 1008], 4, "regproc", "regproc"),
    entry(Type::Reference(Referent::Schema), [4089, 4090], 4, "regnamespace", "regnamespace"),
    entry(Type::Reference(Referent::Role), [4096, 4097], 4, "regrole", "regrole"),
];

impl Type {
    pub fn array_of(element: Type) -> Self {
        Self::Array(Box::new(element))
    }

    /// Every type but the arrays, without modifiers.
    pub fn scalars() -> impl Iterator<Item = Type> {
        ENTRIES.iter().map(|entry| entry.ty.clone())
    }

    /// The entry of this type, or of its elements.
    fn entry(&self) -> &'static Entry {
        if let Self::Array(element) = self {
            return element.entry();
        }
        let kind = std::mem::discriminant(self);
        let is_own = |entry: &&Entry| match self {
            Self::Reference(_) => entry.ty == *self,
            _ => std::mem::discriminant(&entry.ty) == kind,
        };
        ENTRIES.iter().find(is_own).unwrap_or(&ENTRIES[0])
    }

    pub fn oid(&self) -> u32 {
        match self {
            Self::Array(element) => element.entry().array_oid,
            _ => self.entry().oid,
        }
    }

    pub fn from_oid(oid: u32) -> Option<Self> {
        // From the end, because an array of unknowns is an array of text.
        ENTRIES.iter().rev().find_map(|entry| {
            let scalar = (entry.oid == oid).then(|| entry.ty.clone());
            scalar.or_else(|| (entry.array_oid == oid).then(|| Self::array_of(entry.ty.clone())))
        })
    }

    /// The modifier as `pg_attribute.atttypmod` and the protocol encode it; -1 if there is none.
    pub fn typmod(&self) -> i32 {
        match self {
            Self::Numeric(Some((precision, scale))) => {
                ((i32::from(*precision) << 16) | (i32::from(*scale) & 0x7ff)) + TYPMOD_OFFSET
            }
            Self::Varchar(Some(length)) | Self::Char(Some(length)) => (*length as i32).saturating_add(TYPMOD_OFFSET),
            Self::Array(element) => element.typmod(),
            _ => -1,
        }
    }

    /// The inverse of [`Type::typmod`].
    pub fn with_typmod(self, typmod: i32) -> Self {
        let modifier = (typmod >= TYPMOD_OFFSET).then(|| (typmod - TYPMOD_OFFSET) as u32);
        match self {
            Self::Numeric(_) => Self::Numeric(modifier.map(|bits| ((bits >> 16) as u16, (bits << 5) as i16 >> 5))),
            Self::Varchar(_) => Self::Varchar(modifier),
            Self::Char(_) => Self::Char(modifier),
            Self::Array(element) => Self::array_of(element.with_typmod(typmod)),
            other => other,
        }
    }

    /// The digits of a second that a column of this type and modifier keeps, if it declares any.
    pub fn second_digits(&self, typmod: i32) -> Option<i32> {
        let is_time = matches!(self, Self::Time | Self::Timestamp | Self::TimestampTz);
        (is_time && typmod >= 0).then_some(typmod)
    }

    /// The name in SQL of a column's type, with a precision of seconds too, which the type does not record.
    pub fn declared(&self, typmod: i32) -> String {
        let name = self.clone().with_typmod(typmod).to_string();
        match self.second_digits(typmod) {
            Some(digits) => name.replacen(' ', &format!("({digits}) "), 1),
            None => name,
        }
    }

    /// This type with no length, precision or scale.
    pub fn without_modifier(&self) -> Self {
        self.clone().with_typmod(-1)
    }

    /// `pg_type.typlen`: the size in bytes, or a negative number if it varies.
    pub fn size(&self) -> i16 {
        match self {
            Self::Array(_) => VARIABLE_SIZE,
            _ => self.entry().size,
        }
    }

    /// `pg_type.typname`, such as `int4` or `_int4`.
    pub fn catalog_name(&self) -> String {
        let prefix = if self.element().is_some() { "_" } else { "" };
        format!("{prefix}{}", self.entry().catalog_name)
    }

    /// The type of what is at `index` in an array or a record of this type.
    pub fn member(&self, index: usize) -> &Type {
        match self {
            Self::Array(element) => element,
            Self::Record(fields) if index < fields.len() => &fields[index].ty,
            Self::Int2Vector => &Self::Int2,
            Self::OidVector => &Self::Oid,
            _ => &Self::Unknown,
        }
    }

    pub fn is_vector(&self) -> bool {
        matches!(self, Self::Int2Vector | Self::OidVector)
    }

    /// Whether it is there for `pg_catalog`'s sake, and not for a table's.
    pub fn is_for_catalog(&self) -> bool {
        let scalar = self.element().unwrap_or(self);
        scalar.is_vector() || matches!(scalar, Self::Letter | Self::Reference(_))
    }

    /// The type of the elements, if this is an array.
    pub fn element(&self) -> Option<&Type> {
        match self {
            Self::Array(element) => Some(element),
            _ => None,
        }
    }
}

/// The name in SQL, with the modifier: `character varying(10)[]`.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.entry().sql_name;
        match self {
            Self::Array(element) => write!(f, "{element}[]"),
            Self::Numeric(Some((precision, scale))) => write!(f, "{name}({precision},{scale})"),
            Self::Varchar(Some(length)) | Self::Char(Some(length)) => write!(f, "{name}({length})"),
            _ => f.write_str(name),
        }
    }
}
