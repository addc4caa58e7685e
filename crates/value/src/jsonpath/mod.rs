//! The SQL/JSON path language. A `jsonpath` value is its canonical text, which reads back as the same tree.

mod lex;
mod parse;
mod write;

/// The most operands, operators and steps that a path may have. Whatever walks one may recurse so deep.
const MAX_PARTS: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct JsonPath {
    /// Otherwise it is lax: arrays are opened or assumed as needed, and what is missing is no error.
    pub is_strict: bool,
    pub root: Node,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    /// `$`
    Root,
    /// `@`
    Current,
    Last,
    Variable(String),
    Null,
    Bool(bool),
    /// As a `numeric` is written.
    Number(String),
    String(String),
    /// The first is never a chain itself.
    Chain(Box<Node>, Vec<Step>),
    /// `+` or `-`.
    Sign(&'static str, Box<Node>),
    Arithmetic(&'static str, Box<[Node; 2]>),
    Predicate(Box<Predicate>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Predicate {
    And(Box<[Predicate; 2]>),
    Or(Box<[Predicate; 2]>),
    Not(Box<Predicate>),
    IsUnknown(Box<Predicate>),
    Exists(Node),
    /// `<>` is `!=`.
    Compare(&'static str, Node, Node),
    StartsWith(Node, Node),
    LikeRegex {
        subject: Node,
        pattern: String,
        flags: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Key(String),
    /// `.*`
    AnyKey,
    /// `[*]`
    AnyElement,
    /// Each is an index, or the first and the last of several.
    Elements(Vec<(Node, Option<Node>)>),
    /// `.**`, from one level to another.
    Descend(u32, u32),
    Filter(Predicate),
    Method(Method),
    /// With its template.
    Datetime(Option<String>),
}

/// The level that is written `last`.
pub const LAST_LEVEL: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Type,
    Size,
    Double,
    Abs,
    Floor,
    Ceiling,
    KeyValue,
}

impl Method {
    const ALL: [Self; 7] =
        [Self::Type, Self::Size, Self::Double, Self::Abs, Self::Floor, Self::Ceiling, Self::KeyValue];

    pub fn name(self) -> &'static str {
        match self {
            Self::Type => "type",
            Self::Size => "size",
            Self::Double => "double",
            Self::Abs => "abs",
            Self::Floor => "floor",
            Self::Ceiling => "ceiling",
            Self::KeyValue => "keyvalue",
        }
    }
}
