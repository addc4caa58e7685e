//! The values, operators and functions that random queries are made of.
//!
//! No expression can fail, and none depends on the order in which rows arrive:
//! - integers stay far from overflow, and every divisor goes through `NULLIF`;
//! - numerics have two decimals, so equal values look alike, whichever stands for a group;
//! - floats are small multiples of a quarter, so their sums are exact, and none is minus zero;
//! - a statistic of two variables is not exact, so it is moved off any tie and rounded.
//!
//! In a template, `{i}`, `{t}`, `{n}`, `{b}`, `{d}`, `{s}`, `{f}` and so on are operands of the kind with that letter.
//! `{x}` has the kind of the result, every `{y}` has one random kind, and `{=}` repeats the operand before it. A call of
//! an aggregate has `{distinct}` before its arguments and `{over}` after them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Integer,
    Text,
    Numeric,
    Boolean,
    Date,
    Timestamp,
    Float,
    Range,
    Network,
    TimeTz,
    Enum,
    Composite,
}

/// Each kind, and how often it is chosen.
pub const KINDS: &[(usize, Kind)] = &[
    (16, Kind::Integer),
    (6, Kind::Text),
    (6, Kind::Numeric),
    (2, Kind::Boolean),
    (2, Kind::Date),
    (2, Kind::Timestamp),
    (2, Kind::Float),
    (1, Kind::Range),
    (1, Kind::Network),
    (1, Kind::TimeTz),
    (1, Kind::Enum),
    (1, Kind::Composite),
];

/// The types and the functions that every history begins with.
pub const DEFINITIONS: &str = "CREATE TYPE level AS ENUM ('low', 'mid', 'high'); \
    CREATE DOMAIN whole AS int CHECK (VALUE IS NULL OR VALUE = VALUE); CREATE TYPE pair AS (n whole, l level); \
    CREATE FUNCTION clamp(n bigint, top bigint = 3) RETURNS bigint STRICT RETURN least(n, top); \
    CREATE FUNCTION steps(n bigint) RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM generate_series(1, n % 4)'";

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
    /// A short distance between two values and a longer one, if they have any.
    pub fn offsets(self) -> Option<[&'static str; 2]> {
        match self {
            Self::Integer | Self::Numeric | Self::Float => Some(["1", "3"]),
            Self::Date | Self::Timestamp => Some(["INTERVAL '1 day'", "INTERVAL '1 month'"]),
            _ => None,
        }
    }

    pub fn vocabulary(self) -> &'static Vocabulary {
        match self {
            Self::Integer => &INTEGER,
            Self::Text => &TEXT,
            Self::Numeric => &NUMERIC,
            Self::Boolean => &BOOLEAN,
            Self::Date => &DATE,
            Self::Timestamp => &TIMESTAMP,
            Self::Float => &FLOAT,
            Self::Range => &RANGE,
            Self::Network => &NETWORK,
            Self::TimeTz => &TIME_TZ,
            Self::Enum => &ENUM,
            Self::Composite => &COMPOSITE,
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

/// Aggregates of every kind but booleans, ranges and composites.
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
/// The same, for one key. Each `{near}` and `{far}` is an offset of its [kind](Kind::offsets).
pub const RANGE_FRAMES: &[&str] = &[
    " RANGE BETWEEN {near} PRECEDING AND CURRENT ROW",
    " RANGE BETWEEN {far} PRECEDING AND CURRENT ROW EXCLUDE GROUP",
    " RANGE BETWEEN {near} PRECEDING AND {far} FOLLOWING",
    " RANGE BETWEEN {far} PRECEDING AND {near} PRECEDING",
    " RANGE BETWEEN UNBOUNDED PRECEDING AND {near} PRECEDING",
];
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
    types: &["int", "int", "bigint", "whole"],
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
        "clamp({i})",
        "clamp(top => {i}, n => {i})",
        "steps({i})",
        "({i} % 50)::whole",
        "({c}).n",
        "upper({r})",
        "masklen({a})",
    ],
    aggregates: &[
        "count(*){over}",
        "count({distinct}{y}){over}",
        "(sum({distinct}{i}){over})::bigint",
        "bit_xor(({i})::bigint){over}",
        "bit_and({distinct}({i})::bigint){over}",
        "bit_or(({i})::bigint){over}",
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
        "(GREATEST({t} COLLATE \"en-x-icu\", {t}) COLLATE \"default\")",
        "jsonb_path_query_array(jsonb_build_array({i}, {t}), '$[*] ? (@ > 1 || @ starts with \"a\")')::text",
        "(multirange({r}) + multirange({r}) - multirange({r}))::text",
    ],
    aggregates: &[
        "(avg({distinct}{i}){over})::text",
        "(avg({n}){over})::text",
        "(avg({f}){over})::text",
        "round(var_samp({i}){over}, 4)::text",
        "round(stddev_pop({n}){over}, 4)::text",
        "(range_agg({r}){over})::text",
        "mode() WITHIN GROUP (ORDER BY {t} || '')",
        "(percentile_cont(ARRAY[0.25, 1]) WITHIN GROUP (ORDER BY {f} DESC))::text",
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
    aggregates: &[
        "sum({distinct}{n}){over}",
        "round(avg({n}){over}, 2)",
        "round((corr({i}, {f}){over} + 1e-7)::numeric, 2)",
        "round((covar_samp({f}, {i}){over} + 1e-7)::numeric, 2)",
        "round((regr_slope({i}, {i}){over} + 1e-7)::numeric, 2)",
        "round((regr_intercept({f}, {i}){over} + 1e-7)::numeric, 2)",
        "round((regr_r2({i}, {f}){over} + 1e-7)::numeric, 2)",
    ],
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
        "({t} COLLATE \"en-x-icu\" < {t} COLLATE \"en-x-icu\")",
        "({r} && {r})",
        "({r} @> ({i} % 9)::int)",
        "({a} <<= {a})",
        "(to_jsonb({i}) @? '$ ? (@ > 1)')",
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

const RANGE: Vocabulary = Vocabulary {
    letter: "r",
    types: &["int4range"],
    literals: &["int4range(1, 3)", "int4range(2, 7)", "int4range(NULL, 2)", "int4range(3, NULL)", "int4range(0, 0)"],
    from_integer: "int4range((# % 5)::int, 5)",
    operations: &["({r} * {r})", "range_merge({r}, {r})", "int4range(({i} % 5)::int, 5, '(]')"],
    aggregates: &["range_intersect_agg({r}){over}"],
};

const NETWORK: Vocabulary = Vocabulary {
    letter: "a",
    types: &["inet"],
    literals: &[
        "inet '10.0.0.1'",
        "inet '10.0.0.1/8'",
        "inet '10.0.0.0/8'",
        "inet '192.168.1.7/24'",
        "inet '2001:db8::1'",
    ],
    from_integer: "(inet '10.0.0.9' + # % 5)",
    operations: &["network({a})::inet", "set_masklen({a}, abs({i} % 30)::int)", "({a} + {i} % 5)"],
    aggregates: &[],
};

const TIME_TZ: Vocabulary = Vocabulary {
    letter: "z",
    types: &["timetz"],
    literals: &["timetz '12:00+00'", "timetz '13:00+01'", "timetz '23:30-05'", "timetz '00:00+05:30'"],
    from_integer: "(timetz '12:00+00' + # % 40 * INTERVAL '1 hour')",
    operations: &["({z} + INTERVAL '90 minutes')", "({z} - {i} % 40 * INTERVAL '1 hour')"],
    aggregates: &[],
};

const ENUM: Vocabulary = Vocabulary {
    letter: "e",
    types: &["level"],
    literals: &["'low'::level", "'mid'::level", "'high'::level"],
    from_integer: "(enum_range(NULL::level))[# % 4]",
    operations: &["({c}).l", "({e})::text::level"],
    aggregates: &[],
};

const COMPOSITE: Vocabulary = Vocabulary {
    letter: "c",
    types: &["pair"],
    literals: &["'(1,low)'::pair", "'(1,high)'::pair", "'(2,)'::pair", "'(,mid)'::pair"],
    from_integer: "ROW(# % 3, 'mid')::pair",
    operations: &["ROW({i} % 50, {e})::pair"],
    aggregates: &["(min(ARRAY[{c}]){over})[1]"],
};
