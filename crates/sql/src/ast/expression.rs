//! Value expressions.

use super::{Identifier, Name, OrderKey, Query};

#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub kind: ExprKind,
    /// Where an error in this node points: the operator of an operation, the start of anything else.
    pub position: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    Literal(Literal),
    /// `$1`. Never zero.
    Parameter(u16),
    /// `a`, `t.a` or `s.t.a`. A lone name may also be a whole row.
    Column(Name),
    /// `*` (only as an item of a select list or RETURNING) or `t.*` (anywhere).
    Star(Option<Name>),
    /// `(row).field`, or `(row).*` without a field.
    Field {
        row: Box<Expr>,
        field: Option<Identifier>,
    },
    /// `a[1][2:3]`
    Subscript {
        base: Box<Expr>,
        subscripts: Vec<Subscript>,
    },
    /// A binary operator, or a prefix one without `left`. `!=` is `<>`, and `OPERATOR(pg_catalog.+)` is `+`.
    ///
    /// LIKE, ILIKE and their negations are `~~`, `~~*`, `!~~` and `!~~*`; with ESCAPE the pattern is
    /// `like_escape(pattern, escape)`. SIMILAR TO is `~` on `similar_to_escape(pattern [, escape])`.
    Operator {
        name: String,
        left: Option<Box<Expr>>,
        right: Box<Expr>,
    },
    /// Two or more operands.
    And(Vec<Expr>),
    /// Two or more operands.
    Or(Vec<Expr>),
    Not(Box<Expr>),
    /// `x IS [NOT] NULL`, and so on.
    Is {
        operand: Box<Expr>,
        test: Test,
        negated: bool,
    },
    /// `IS [NOT] DISTINCT FROM`
    IsDistinct {
        left: Box<Expr>,
        right: Box<Expr>,
        negated: bool,
    },
    Between {
        operand: Box<Expr>,
        low: Box<Expr>,
        high: Box<Expr>,
        symmetric: bool,
        negated: bool,
    },
    /// `x [NOT] IN (a, b)`
    InList {
        operand: Box<Expr>,
        list: Vec<Expr>,
        negated: bool,
    },
    /// `x op ANY|ALL (query)`. `x IN (query)` is `= ANY`, and NOT IN is `Not` of that.
    QuantifiedQuery {
        left: Box<Expr>,
        operator: String,
        quantifier: Quantifier,
        query: Box<Query>,
    },
    /// `x op ANY|ALL (array)`
    QuantifiedArray {
        left: Box<Expr>,
        operator: String,
        quantifier: Quantifier,
        array: Box<Expr>,
    },
    Exists(Box<Query>),
    /// A query in brackets that gives one row.
    Subquery(Box<Query>),
    /// `ARRAY(query)`
    ArrayQuery(Box<Query>),
    /// `ARRAY[a, b]`; inner brackets are arrays too.
    Array(Vec<Expr>),
    /// `ROW(a)` or `(a, b)`
    Row(Vec<Expr>),
    Case {
        operand: Option<Box<Expr>>,
        /// Each WHEN with its THEN.
        branches: Vec<(Expr, Expr)>,
        otherwise: Option<Box<Expr>>,
    },
    /// `CAST(x AS t)`, `x::t` or `t 'literal'`.
    Cast {
        operand: Box<Expr>,
        ty: Box<TypeName>,
    },
    Collate {
        operand: Box<Expr>,
        collation: Name,
    },
    Call(Box<Call>),
    /// One or more arguments.
    Coalesce(Vec<Expr>),
    Greatest(Vec<Expr>),
    Least(Vec<Expr>),
    NullIf(Box<Expr>, Box<Expr>),
    /// `GROUPING(a, b)`
    Grouping(Vec<Expr>),
    /// The word DEFAULT. It parses anywhere, and is valid only as a whole value that INSERT or UPDATE stores.
    Default,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Null,
    Bool(bool),
    /// Digits alone that fit 64 bits, with the minus sign before them if there is one.
    Integer(i64),
    /// Any other number, as written: `-1.50`, `1e9`.
    Decimal(String),
    String(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subscript {
    Index(Expr),
    Slice { low: Option<Expr>, high: Option<Expr> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    Null,
    True,
    False,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantifier {
    Any,
    All,
}

/// A call of a function, an aggregate or a window function.
///
/// The standard's special forms are calls too, with names of one part:
///
/// | written | call |
/// |---|---|
/// | `EXTRACT(year FROM x)` | `extract('year', x)` |
/// | `SUBSTRING(x FROM a FOR b)` | `substring(x, a, b)` |
/// | `TRIM(BOTH\|LEADING\|TRAILING c FROM x)` | `btrim\|ltrim\|rtrim(x, c)` |
/// | `POSITION(a IN x)` | `position(x, a)` |
/// | `OVERLAY(x PLACING y FROM a FOR b)` | `overlay(x, y, a, b)` |
/// | `x AT TIME ZONE z` | `timezone(z, x)` |
/// | `(a, b) OVERLAPS (c, d)` | `overlaps(a, b, c, d)` |
/// | `CURRENT_DATE`, `CURRENT_TIMESTAMP(3)`, `USER`, ... | `current_date()`, `current_timestamp(3)`, `user()`, ... |
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub name: Name,
    pub arguments: Vec<Expr>,
    /// The names of the last arguments, where they are written `name => value`.
    pub argument_names: Vec<Identifier>,
    /// `count(*)`; there are no arguments.
    pub star: bool,
    pub distinct: bool,
    /// The last argument is written after `VARIADIC`.
    pub variadic: bool,
    pub order_by: Vec<OrderKey>,
    /// `order_by` was written as `WITHIN GROUP (ORDER BY ...)`.
    pub within_group: bool,
    pub filter: Option<Expr>,
    pub over: Option<Over>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Over {
    /// `OVER w`
    Named(Identifier),
    /// `OVER (...)`
    Window(Box<Window>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    /// The named window that this one extends.
    pub base: Option<Identifier>,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<OrderKey>,
    /// The tokens of each of those two clauses, by which a window that is written twice is known again.
    pub spellings: [Vec<String>; 2],
    pub frame: Option<Frame>,
    pub position: usize,
}

/// The parser has checked that `end` is not a kind of bound that comes before `start`.
#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub units: FrameUnits,
    pub start: FrameBound,
    pub end: FrameBound,
    pub exclusion: FrameExclusion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameUnits {
    Rows,
    Range,
    Groups,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FrameBound {
    UnboundedPreceding,
    Preceding(Expr),
    CurrentRow,
    Following(Expr),
    UnboundedFollowing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameExclusion {
    NoOthers,
    CurrentRow,
    Group,
    Ties,
}

/// A type as written. The standard's spellings become PostgreSQL's own names: `integer` is `int4`,
/// `double precision` `float8`, `decimal` `numeric`, `boolean` `bool`, `character varying` `varchar`,
/// `timestamp with time zone` `timestamptz`, and `char` is `bpchar` with the modifier 1.
/// Other names (`text`, `serial`, `pg_catalog.regclass`, the quoted `"char"`) stay as they are.
#[derive(Clone, Debug, PartialEq)]
pub struct TypeName {
    pub name: Name,
    /// The numbers in `numeric(10, 2)`.
    pub modifiers: Vec<i64>,
    /// The first and the last field in `interval day to second`.
    pub fields: Option<[freshet_value::datetime::Unit; 2]>,
    /// Followed by any number of `[]`, or by ARRAY.
    pub array: bool,
    /// What is made of all that, from the inside out: `map[text => int list]`.
    pub collections: Vec<Collection>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collection {
    List,
    Map,
}

impl TypeName {
    pub fn plain(name: Name) -> Self {
        Self { name, modifiers: Vec::new(), fields: None, array: false, collections: Vec::new() }
    }
}
