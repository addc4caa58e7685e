//! From the tokens of a path to its tree.

use super::lex::{Token, skip_blanks, syntax_error, token};
use super::{JsonPath, LAST_LEVEL, MAX_PARTS, Method, Node, Predicate, Step};
use crate::text::invalid_syntax;
use crate::{Arena, Error, Numeric, Result, SqlState, allowance};

/// The canonical text may put each part in brackets.
const MAX_DEPTH: usize = 2 * MAX_PARTS + 2;

const COMPARISONS: [&str; 7] = ["==", "!=", "<>", "<", "<=", ">", ">="];

impl JsonPath {
    pub fn parse(text: &str) -> Result<Self> {
        let mut parser = Parser { token: Token::End, here: text, rest: text, parts: 0, depth: 0, within: [0; 2] };
        parser.advance()?;
        if parser.token == Token::End {
            return Err(invalid_syntax("jsonpath", text));
        }
        let is_strict = parser.choose(&["strict", "lax"])? == Some("strict");
        let root = parser.disjunction()?;
        if parser.token == Token::End { Ok(Self { is_strict, root }) } else { Err(parser.unexpected()) }
    }
}

const FILTERS: usize = 0;
const SUBSCRIPTS: usize = 1;

struct Parser<'a> {
    token: Token<'a>,
    /// The text from the token on, and that after it.
    here: &'a str,
    rest: &'a str,
    parts: usize,
    depth: usize,
    /// How many [`FILTERS`] and [`SUBSCRIPTS`] are open.
    within: [usize; 2],
}

fn too_complex() -> Error {
    Error::new(SqlState::STATEMENT_TOO_COMPLEX, format!("a jsonpath can have at most {MAX_PARTS} parts"))
}

fn number(text: &str, is_negated: bool) -> Result<Node> {
    let arena = Arena::new();
    let value = Numeric::parse(text, &arena)?;
    let written = if is_negated { -value } else { value }.to_string();
    allowance::spend(written.len())?;
    Ok(Node::Number(written))
}

impl From<Predicate> for Node {
    fn from(predicate: Predicate) -> Self {
        Self::Predicate(Box::new(predicate))
    }
}

impl<'a> Parser<'a> {
    fn advance(&mut self) -> Result<Token<'a>> {
        self.here = skip_blanks(self.rest)?;
        let (next, rest) = token(self.here)?;
        self.rest = rest;
        Ok(std::mem::replace(&mut self.token, next))
    }

    fn unexpected(&self) -> Error {
        syntax_error("syntax error", self.here)
    }

    /// Whether a symbol is next, or a keyword in any case.
    fn at(&self, wanted: &str) -> bool {
        match &self.token {
            Token::Symbol(symbol) => *symbol == wanted,
            Token::Word(word) => wanted.starts_with(char::is_alphabetic) && word.eq_ignore_ascii_case(wanted),
            _ => false,
        }
    }

    fn choose(&mut self, choices: &[&'static str]) -> Result<Option<&'static str>> {
        choices.iter().find(|choice| self.at(choice)).map(|choice| self.advance().map(|_| *choice)).transpose()
    }

    fn eat(&mut self, wanted: &'static str) -> Result<bool> {
        Ok(self.choose(&[wanted])?.is_some())
    }

    fn expect(&mut self, wanted: &'static str) -> Result<()> {
        if self.eat(wanted)? { Ok(()) } else { Err(self.unexpected()) }
    }

    fn string(&mut self) -> Result<String> {
        let Token::String(content) = self.token.clone() else { return Err(self.unexpected()) };
        self.advance().map(|_| content)
    }

    fn counted<T>(&mut self, part: T) -> Result<T> {
        self.parts += 1;
        if self.parts <= MAX_PARTS { Ok(part) } else { Err(too_complex()) }
    }

    fn predicate(&self, node: Node) -> Result<Predicate> {
        if let Node::Predicate(predicate) = node { Ok(*predicate) } else { Err(self.unexpected()) }
    }

    fn value(&self, node: Node) -> Result<Node> {
        if matches!(node, Node::Predicate(_)) { Err(self.unexpected()) } else { Ok(node) }
    }

    fn disjunction(&mut self) -> Result<Node> {
        self.connected("||", Self::conjunction, Predicate::Or)
    }

    fn conjunction(&mut self) -> Result<Node> {
        self.connected("&&", Self::comparison, Predicate::And)
    }

    fn connected(
        &mut self,
        symbol: &'static str,
        term: fn(&mut Self) -> Result<Node>,
        connect: fn(Box<[Predicate; 2]>) -> Predicate,
    ) -> Result<Node> {
        let mut left = term(self)?;
        while self.eat(symbol)? {
            let right = term(self)?;
            let terms = Box::new([self.predicate(left)?, self.predicate(right)?]);
            left = self.counted(connect(terms).into())?;
        }
        Ok(left)
    }

    fn comparison(&mut self) -> Result<Node> {
        let left = self.sum()?;
        let predicate = if let Some(symbol) = self.choose(&COMPARISONS)? {
            Predicate::Compare(if symbol == "<>" { "!=" } else { symbol }, self.value(left)?, self.expression()?)
        } else if self.eat("starts")? {
            self.expect("with")?;
            if !matches!(self.token, Token::String(_) | Token::Variable(_)) {
                return Err(self.unexpected());
            }
            Predicate::StartsWith(self.value(left)?, self.primary()?)
        } else if self.eat("like_regex")? {
            Predicate::LikeRegex { subject: self.value(left)?, pattern: self.string()?, flags: self.flags()? }
        } else {
            return Ok(left);
        };
        self.counted(predicate.into())
    }

    fn flags(&mut self) -> Result<String> {
        const KNOWN: &str = "ismxq";
        let written = if self.eat("flag")? { self.string()? } else { String::new() };
        if let Some(flag) = written.chars().find(|flag| !KNOWN.contains(*flag)) {
            return Err(Error::new(SqlState::SYNTAX_ERROR, "invalid input syntax for type jsonpath")
                .with_detail(format!("Unrecognized flag character \"{flag}\" in LIKE_REGEX predicate.")));
        } else if written.contains('x') && !written.contains('q') {
            return Err(Error::unsupported("the flag \"x\" of like_regex"));
        }
        Ok(KNOWN.chars().filter(|flag| written.contains(*flag)).collect())
    }

    /// What has a value, and is not a predicate.
    fn expression(&mut self) -> Result<Node> {
        let node = self.sum()?;
        self.value(node)
    }

    fn sum(&mut self) -> Result<Node> {
        self.arithmetic(&["+", "-"], |parser| parser.arithmetic(&["*", "/", "%"], Self::signed))
    }

    fn arithmetic(&mut self, symbols: &[&'static str], term: fn(&mut Self) -> Result<Node>) -> Result<Node> {
        let mut left = term(self)?;
        while let Some(symbol) = self.choose(symbols)? {
            let right = term(self)?;
            let operands = Box::new([self.value(left)?, self.value(right)?]);
            left = self.counted(Node::Arithmetic(symbol, operands))?;
        }
        Ok(left)
    }

    /// Every cycle in the grammar passes through here.
    fn signed(&mut self) -> Result<Node> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(too_complex());
        }
        let node = match self.choose(&["+", "-", "!"])? {
            None => self.chain()?,
            Some("!") if self.at("(") || self.at("exists") => {
                let operand = self.primary()?;
                let negation = Predicate::Not(Box::new(self.predicate(operand)?));
                self.counted(negation.into())?
            }
            Some("!") => return Err(self.unexpected()),
            Some(sign) => match self.signed()? {
                Node::Number(digits) => number(&digits, sign == "-")?,
                operand => {
                    let operand = Box::new(self.value(operand)?);
                    self.counted(Node::Sign(sign, operand))?
                }
            },
        };
        self.depth -= 1;
        Ok(node)
    }

    fn chain(&mut self) -> Result<Node> {
        let is_bracketed = self.at("(");
        let (head, mut steps) = match self.primary()? {
            Node::Predicate(operand) if is_bracketed && self.at("is") => {
                self.advance()?;
                self.expect("unknown")?;
                return self.counted(Predicate::IsUnknown(operand).into());
            }
            exists @ Node::Predicate(_) if !is_bracketed => return Ok(exists),
            Node::Chain(head, steps) => (*head, steps),
            head => (head, Vec::new()),
        };
        while let Some(step) = self.step()? {
            steps.push(self.counted(step)?);
        }
        Ok(if steps.is_empty() { head } else { Node::Chain(Box::new(head), steps) })
    }

    fn primary(&mut self) -> Result<Node> {
        let misplaced = |message| Err(Error::new(SqlState::SYNTAX_ERROR, message));
        let node = match self.token.clone() {
            Token::Symbol("(") => return self.bracketed(Self::disjunction),
            _ if self.eat("exists")? => {
                let exists = Predicate::Exists(self.bracketed(Self::expression)?);
                return self.counted(exists.into());
            }
            Token::Symbol("$") => Node::Root,
            Token::Symbol("@") if self.within[FILTERS] == 0 => {
                return misplaced("@ is not allowed in root expressions");
            }
            Token::Symbol("@") => Node::Current,
            Token::Variable(name) => Node::Variable(name),
            Token::String(content) => Node::String(content),
            Token::Number(digits) => number(digits, false)?,
            Token::Word(word) if word == "null" => Node::Null,
            Token::Word(word) if word == "true" || word == "false" => Node::Bool(word == "true"),
            _ if !self.at("last") => return Err(self.unexpected()),
            _ if self.within[SUBSCRIPTS] == 0 => return misplaced("LAST is allowed only in array subscripts"),
            _ => Node::Last,
        };
        self.advance()?;
        self.counted(node)
    }

    fn bracketed<T>(&mut self, rule: fn(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("(")?;
        let inner = rule(self)?;
        self.expect(")").map(|()| inner)
    }

    fn step(&mut self) -> Result<Option<Step>> {
        Ok(Some(match self.choose(&[".", "[", "?"])? {
            None => return Ok(None),
            Some(".") => self.after_dot()?,
            Some("?") => {
                self.within[FILTERS] += 1;
                let condition = self.bracketed(Self::disjunction)?;
                self.within[FILTERS] -= 1;
                Step::Filter(self.predicate(condition)?)
            }
            Some(_) if self.eat("*")? => self.expect("]").map(|()| Step::AnyElement)?,
            Some(_) => {
                let mut subscripts = Vec::new();
                self.within[SUBSCRIPTS] += 1;
                while subscripts.is_empty() || self.eat(",")? {
                    subscripts
                        .push((self.expression()?, if self.eat("to")? { Some(self.expression()?) } else { None }));
                }
                self.within[SUBSCRIPTS] -= 1;
                self.expect("]").map(|()| Step::Elements(subscripts))?
            }
        }))
    }

    fn after_dot(&mut self) -> Result<Step> {
        let here = self.here;
        Ok(match self.advance()? {
            Token::Symbol("*") => Step::AnyKey,
            Token::Symbol("**") if self.eat("{")? => {
                let first = self.level()?;
                let last = if self.eat("to")? { self.level()? } else { first };
                self.expect("}").map(|()| Step::Descend(first, last))?
            }
            Token::Symbol("**") => Step::Descend(0, LAST_LEVEL),
            Token::Word(name) if self.at("(") && name.eq_ignore_ascii_case("datetime") => {
                Step::Datetime(self.bracketed(|parser| (!parser.at(")")).then(|| parser.string()).transpose())?)
            }
            Token::Word(name) if self.at("(") => {
                let method = Method::ALL.into_iter().find(|method| method.name().eq_ignore_ascii_case(&name));
                let method = method.ok_or_else(|| self.unexpected())?;
                self.bracketed(|_| Ok(())).map(|()| Step::Method(method))?
            }
            Token::Word(key) | Token::String(key) => Step::Key(key),
            _ => return Err(syntax_error("syntax error", here)),
        })
    }

    fn level(&mut self) -> Result<u32> {
        let level = match self.token {
            Token::Number(digits) => digits.parse::<i32>().ok().map(i32::unsigned_abs),
            _ => self.at("last").then_some(LAST_LEVEL),
        };
        let level = level.ok_or_else(|| self.unexpected())?;
        self.advance().map(|_| level)
    }
}
