//! The values, operators and functions that random queries are made of.
//!
//! No expression can fail, and none depends on the order in which rows arrive:
//! - integers stay far from overflow, and every divisor goes through `NULLIF`;
//! - numerics have two decimals, so equal values look alike, whichever stands for a group;
//! - floats are small multiples of a quarter, so their sums are exact, and none is minus zero.
//!
//! In a template, `{i}`, `{t}`, `{n}`, `{b}`, `{d}`, `{s}` and `{f}` are operands of the kind with that letter. `{x}`
//! has the kind of the result, every `{y}` has one random kind, and `{=}` repeats the operand before it. A call of an
//! aggregate has `{distinct}` before its arguments and `{over}` after them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Integer,
    Text,
    Numeric,
    Boolean,
    Date,
    Timestamp,
    Float,
}

/// Each kind, and how often it is chosen.
pub const KINDS: &[(usize, Kind)] = &[
    (8, Kind::Integer),
    (3, Kind::Text),
    (3, Kind::Numeric),
    (1, Kind::Boolean),
    (1, Kind::Date),
    (1, Kind::Timestamp),
    (1, Kind::Float),
];

pub struct Vocabulary {
    pub letter: &'static str,
    /// The types that a column may have. The first is the type of a NULL.
    pub types: &'static [&'static str],
    /// Few, so that duplicates and matches are common.
    pub literals: &'static [&'static str],
    /// Makes this kind from the integer at `#`.
    pub from_integer: &'static str,
    pub operations: &'static [&'static str],
    pub aggregates: &'static [&'static str],
}

impl Kind {
    pub fn vocabulary(self) -> &'static Vocabulary {
        match self {
            Self::Integer => &INTEGER,
            Self::Text => &TEXT,
            Self::Numeric => &NUMERIC,
            Self::Boolean => &BOOLEAN,
            Self::Date => &DATE,
            Self::Timestamp => &TIMESTAMP,
            Self::Float => &FLOAT,
        }
    }
}

pub const COMPARISONS: &[&str] = &["=", "=", "<", "<=", ">", ">=", "<>"];
pub const DIRECTIONS: &[&str] = &["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"];

/// Operations that give any kind.
pub const CONDITIONALS: &[&str] = &[
    "COALESCE({x}, {x})",
    "CASE WHEN {b} THEN {x} ELSE {x} END",
    "CASE WHEN {b} THEN {x} END",
    "CASE {y} WHEN {y} THEN {x} WHEN {y} THEN {x} END",
    "NULLIF({x}, {x})",
    "GREATEST({x}, {x})",
    "LEAST({x}, {x})",
];

/// Aggregates of every kind but booleans.
pub const EXTREMES: &[&str] = &["min({x}){over}", "max({distinct}{x}){over}"];

/// Aggregates that give text, and that cannot be window functions.
pub const ORDERED_AGGREGATES: &[&str] = &[
    "string_agg({distinct}({t} || ''), ',' ORDER BY ({=} || '')){over}",
    "(array_agg({distinct}{y} ORDER BY {=} DESC){over})::text",
    "(jsonb_agg({i} ORDER BY {=} NULLS FIRST){over})::text",
];

/// Window functions that give integers, and treat peers alike.
pub const RANKS: &[&str] = &["rank(){over}", "dense_rank(){over}"];
/// Window functions that give integers, and need a total order.
pub const NUMBERINGS: &[&str] = &["row_number(){over}", "ntile(3){over}"];
/// Window functions that give any kind, and need a total order.
pub const NEIGHBOURS: &[&str] = &[
    "lag({x}){over}",
    "lead({x}, 2, {x}){over}",
    "first_value({x}){over}",
    "last_value({x}){over}",
    "nth_value({x}, 2){over}",
];

/// Frames that treat peers alike.
pub const PEER_FRAMES: &[&str] =
    &["", "", " RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING", " GROUPS BETWEEN 1 PRECEDING AND CURRENT ROW"];
/// Frames that need a total order.
pub const ROW_FRAMES: &[&str] = &[
    "",
    " ROWS UNBOUNDED PRECEDING",
    " ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING",
    " ROWS BETWEEN 3 PRECEDING AND 1 PRECEDING",
    " ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING",
];

const INTEGER: Vocabulary = Vocabulary {
    letter: "i",
    types: &["int", "int", "bigint"],
    literals: &["0", "1", "1", "2", "2", "3", "4", "(-1)", "7"],
    from_integer: "#",
    operations: &[
        "({i} + {i})",
        "({i} - {i})",
        "({i} % 50 * ({i} % 50))",
        "({i} / NULLIF({i}, 0))",
        "({i} % 3)",
        "(- {i})",
        "abs({i})",
        "length({t})",
        "strpos({t}, {t})",
        "({b})::int",
        "({n} % 1000)::int",
        "({d} - {d})",
        "extract(month FROM {d})::int",
    ],
    aggregates: &[
        "count(*){over}",
        "count({distinct}{y}){over}",
        "(sum({distinct}{i}){over})::bigint",
        "bit_xor(({i})::bigint){over}",
        "regr_count({i}, {f}){over}",
        "mode() WITHIN GROUP (ORDER BY {i} DESC)",
        "percentile_disc(0.4) WITHIN GROUP (ORDER BY {i})",
        "(2 * percentile_cont(0.5) WITHIN GROUP (ORDER BY {i}))::bigint",
    ],
};

const TEXT: Vocabulary = Vocabulary {
    letter: "t",
    types: &["text", "text", "varchar"],
    literals: &["'a'::text", "'b'::text", "''::text", "'ab'::text", "'A'::text", "'a '::text", "'1'::text"],
    from_integer: "(#)::text",
    operations: &[
        "({t} || {t})",
        "upper({t})",
        "lower({t})",
        "trim({t})",
        "left({t}, ({i} % 3)::int)",
        "substr({t}, 2)",
        "replace({t}, 'a', {t})",
        "concat({t}, {y})",
        "({y})::text",
        "({n} * {n})::text",
        "({n} / NULLIF({n}, 0))::text",
        "to_char({s}, 'YYYY-MM')",
    ],
    aggregates: &[
        "(avg({distinct}{i}){over})::text",
        "(avg({n}){over})::text",
        "(avg({f}){over})::text",
        "round(var_samp({i}){over}, 4)::text",
        "round(stddev_pop({n}){over}, 4)::text",
    ],
};

const NUMERIC: Vocabulary = Vocabulary {
    letter: "n",
    types: &["numeric", "numeric(20, 2)"],
    literals: &["0.00", "1.00", "2.00", "1.50", "(-0.25)", "10.99"],
    from_integer: "(# + 0.00)",
    operations: &[
        "({n} + {n})",
        "({n} - {i})",
        "round({n} * {n} % 100, 2)",
        "round({n} / NULLIF({n}, 0), 2)",
        "abs({n})",
        "(floor({n}) + 0.00)",
        "({i})::numeric(20, 2)",
    ],
    aggregates: &["sum({distinct}{n}){over}", "round(avg({n}){over}, 2)"],
};

const BOOLEAN: Vocabulary = Vocabulary {
    letter: "b",
    types: &["boolean"],
    literals: &["true", "false"],
    from_integer: "(# > 1)",
    operations: &[
        "({y} = {y})",
        "({b} AND {b})",
        "({b} AND {b})",
        "({b} OR {b})",
        "({b} OR {b})",
        "(NOT {b})",
        "({y} < {y})",
        "({y} >= {y})",
        "({y} <> {y})",
        "({i} <= {n})",
        "({d} < {s})",
        "({y} IS NULL)",
        "({y} IS NOT NULL)",
        "({b} IS NOT TRUE)",
        "({y} IS DISTINCT FROM {y})",
        "({y} IS NOT DISTINCT FROM {y})",
        "({y} BETWEEN {y} AND {y})",
        "({y} IN ({y}, {y}))",
        "({y} NOT IN ({y}, {y}))",
        "({y} = ANY (ARRAY[{y}, {y}]))",
        "(({i}, {y}) < ({i}, {y}))",
        "({t} LIKE 'a%')",
        "({t} ILIKE {t})",
    ],
    aggregates: &["bool_and({b}){over}", "bool_or({distinct}{b}){over}"],
};

const DATE: Vocabulary = Vocabulary {
    letter: "d",
    types: &["date"],
    literals: &["DATE '2024-01-31'", "DATE '2024-02-01'", "DATE '2024-02-29'", "DATE '1999-12-31'"],
    from_integer: "(DATE '2024-01-31' + (# % 40)::int)",
    operations: &["({d} + ({i} % 40)::int)", "({s})::date", "({d} + INTERVAL '1 month')::date"],
    aggregates: &[],
};

const TIMESTAMP: Vocabulary = Vocabulary {
    letter: "s",
    types: &["timestamp"],
    literals: &["TIMESTAMP '2024-02-01 00:00'", "TIMESTAMP '2024-01-31 23:59:59.5'", "TIMESTAMP '2023-06-15 12:30'"],
    from_integer: "(TIMESTAMP '2024-02-01' + # % 40 * INTERVAL '12 hours')",
    operations: &["date_trunc('month', {s})", "({s} - INTERVAL '1 day 2 hours')", "({d})::timestamp"],
    aggregates: &[],
};

const FLOAT: Vocabulary = Vocabulary {
    letter: "f",
    types: &["float8"],
    literals: &["0::float8", "1::float8", "0.25::float8", "(-2.5)::float8"],
    from_integer: "(# / 4::float8)",
    operations: &["({f} + {f})", "({f} - {i})", "abs({f})"],
    aggregates: &["sum({distinct}{f}){over}"],
};
