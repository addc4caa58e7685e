//! The grammar of JSON, for callers that each keep something different of what is read.

use std::borrow::Cow;

use crate::{Error, Result, SqlState};

/// How deeply arrays and objects may nest. Everything that walks JSON recurses, and relies on this.
pub(crate) const MAX_DEPTH: usize = 500;

/// A whole scalar, or the opening bracket of an array or an object.
pub(crate) enum Start<'a> {
    Null,
    Bool(bool),
    Number(&'a str),
    /// What is between the quotes; see [`unescape`].
    String(&'a str),
    Array,
    Object,
}

pub(crate) enum Key<'a> {
    Plain(&'a str),
    Escaped(&'a str),
}

impl<'a> Key<'a> {
    #[inline]
    pub(crate) fn text(self) -> Result<Cow<'a, str>> {
        match self {
            Self::Plain(text) => Ok(text.into()),
            Self::Escaped(escaped) => replace_escapes(escaped).map(Cow::Owned),
        }
    }
}

pub(crate) struct Reader<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { rest: text, depth: 0 }
    }

    /// After `Array` the caller must call `each_element`, and after `Object` `each_field`.
    #[inline]
    pub(crate) fn start_value(&mut self) -> Result<Start<'a>> {
        let token = self.token()?;
        Ok(match token.as_bytes().first() {
            Some(b'n') => Start::Null,
            Some(b't') => Start::Bool(true),
            Some(b'f') => Start::Bool(false),
            Some(b'[') => Start::Array,
            Some(b'{') => Start::Object,
            None | Some(b']' | b'}' | b',' | b':') => return Err(expected("JSON value", token)),
            _ => unquoted(token).map_or(Start::Number(token), Start::String),
        })
    }

    /// Takes a string that has no escape, if that is next. It is the quick way to what [`Self::start_value`] gives.
    #[inline(always)]
    pub(crate) fn plain_string(&mut self) -> Option<&'a str> {
        self.skip_space();
        let content = self.rest.strip_prefix('"')?;
        let (text, rest) = content.split_at(plain_length(content.as_bytes()));
        self.rest = rest.strip_prefix('"')?;
        Some(text)
    }

    /// The same for a whole number of up to 18 digits, with no sign.
    #[inline(always)]
    pub(crate) fn plain_integer(&mut self) -> Option<i64> {
        self.skip_space();
        let (bytes, mut value, mut length) = (self.rest.as_bytes(), 0, 0);
        while let (Some(digit @ b'0'..=b'9'), ..18) = (bytes.get(length), length) {
            (value, length) = (value * 10 + i64::from(digit - b'0'), length + 1);
        }
        let is_whole = matches!(bytes.get(length), Some(b',' | b'}' | b']'));
        (is_whole && (length == 1 || length > 1 && bytes[0] != b'0')).then(|| {
            self.rest = &self.rest[length..];
            value
        })
    }

    /// `read` must read one value each time it is called.
    pub(crate) fn each_element(&mut self, read: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.each_member(b']', read)
    }

    /// `read` is given a key, and must read its value.
    pub(crate) fn each_field(&mut self, mut read: impl FnMut(&mut Self, Key<'a>) -> Result<()>) -> Result<()> {
        self.each_member(b'}', |reader| {
            let key = match reader.plain_string() {
                Some(text) => Key::Plain(text),
                None => reader
                    .token()
                    .and_then(|it| unquoted(it).ok_or_else(|| expected("string", it)))
                    .map(Key::Escaped)?,
            };
            if reader.take(b':') { read(reader, key) } else { Err(expected("\":\"", reader.token()?)) }
        })
    }

    fn each_member(&mut self, close: u8, mut read: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if self.depth == MAX_DEPTH {
            return Err(too_deep());
        }
        if self.take(close) {
            return Ok(());
        }
        self.depth += 1;
        read(self)?;
        while self.take(b',') {
            read(self)?;
        }
        if !self.take(close) {
            return Err(expected(&format!("\",\" or \"{}\"", char::from(close)), self.token()?));
        }
        self.depth -= 1;
        Ok(())
    }

    /// Checks a value, and gives its text.
    pub(crate) fn skip_value(&mut self) -> Result<&'a str> {
        self.skip_space();
        let start = self.rest;
        match self.start_value()? {
            Start::Array => self.each_element(|reader| reader.skip_value().map(drop))?,
            Start::Object => self.each_field(|reader, _| reader.skip_value().map(drop))?,
            _ => {}
        }
        Ok(&start[..start.len() - self.rest.len()])
    }

    /// Checks that nothing is left.
    pub(crate) fn finish(mut self) -> Result<()> {
        match self.token()? {
            "" => Ok(()),
            token => Err(expected("end of input", token)),
        }
    }

    #[inline]
    fn skip_space(&mut self) {
        while let Some(b' ' | b'\t' | b'\n' | b'\r') = self.rest.as_bytes().first() {
            self.rest = &self.rest[1..];
        }
    }

    /// Takes a mark of punctuation, if it is next.
    #[inline]
    fn take(&mut self, mark: u8) -> bool {
        self.skip_space();
        self.rest.strip_prefix(char::from(mark)).map(|rest| self.rest = rest).is_some()
    }

    /// Takes a valid token; at the end, an empty one.
    #[inline]
    fn token(&mut self) -> Result<&'a str> {
        self.skip_space();
        let length = match self.rest.as_bytes().first() {
            None => 0,
            Some(b'[' | b']' | b'{' | b'}' | b',' | b':') => 1,
            Some(b'"') => string_length(self.rest)?,
            Some(_) => word_length(self.rest)?,
        };
        let (token, rest) = self.rest.split_at(length);
        self.rest = rest;
        Ok(token)
    }
}

fn unquoted(token: &str) -> Option<&str> {
    token.strip_prefix('"')?.strip_suffix('"')
}

/// How many bytes come before the first quote, backslash or control character. It looks at eight at a time.
#[inline(always)]
fn plain_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    // Sets the high bit of the first byte that is below `limit`, and of none before it.
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
    let (words, tail) = bytes.as_chunks();
    for (index, word) in words.iter().map(|word| u64::from_le_bytes(*word)).enumerate() {
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let found = equal(b'"') | equal(b'\\') | below(word, b' ');
        if found != 0 {
            return 8 * index + found.trailing_zeros() as usize / 8;
        }
    }
    8 * words.len() + tail.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')).count()
}

fn string_length(text: &str) -> Result<usize> {
    let mut length = 1;
    loop {
        length += plain_length(&text.as_bytes()[length..]);
        length += match text.as_bytes()[length..] {
            [] | [b'\\'] => return Err(invalid_token(text)),
            [b'"', ..] => return Ok(length + 1),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', ..] if code_unit(&text[length..]).is_some() => 6,
            [b'\\', b'u', ..] => return Err(invalid("\"\\u\" must be followed by four hexadecimal digits.")),
            [b'\\', ..] => {
                let sequence: String = text[length..].chars().take(2).collect();
                return Err(invalid(format!("Escape sequence \"{sequence}\" is invalid.")));
            }
            [control, ..] => return Err(invalid(format!("Character with value {control:#04x} must be escaped."))),
        };
    }
}

/// The length of the number, `true`, `false` or `null` that `text` starts with.
fn word_length(text: &str) -> Result<usize> {
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.' | b'_' | 0x80..);
    if let Some(rest) = after_number(text.as_bytes()).filter(|rest| !rest.first().is_some_and(in_word)) {
        return Ok(text.len() - rest.len());
    }
    let word = &text[..text.bytes().take_while(in_word).count().max(1)];
    if matches!(word, "true" | "false" | "null") { Ok(word.len()) } else { Err(invalid_token(word)) }
}

/// What follows the number that `text` starts with.
fn after_number(text: &[u8]) -> Option<&[u8]> {
    fn after_digits(text: &[u8]) -> Option<&[u8]> {
        let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then(|| &text[count..])
    }
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let mut rest = unsigned.strip_prefix(b"0").or_else(|| after_digits(unsigned))?;
    if let [b'.', fraction @ ..] = rest {
        rest = after_digits(fraction)?;
    }
    match rest {
        [b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..] => after_digits(exponent),
        _ => Some(rest),
    }
}

/// The value of the `\uXXXX` that `text` starts with.
fn code_unit(text: &str) -> Option<u32> {
    text.strip_prefix("\\u")?.get(..4)?.chars().try_fold(0, |unit, digit| Some(unit << 4 | digit.to_digit(16)?))
}

/// The text that the content of a string token stands for.
#[inline]
pub(crate) fn unescape(escaped: &str) -> Result<Cow<'_, str>> {
    if escaped.bytes().any(|byte| byte == b'\\') {
        replace_escapes(escaped).map(Cow::Owned)
    } else {
        Ok(escaped.into())
    }
}

fn replace_escapes(mut escaped: &str) -> Result<String> {
    let mut text = String::new();
    while let Some(start) = escaped.find('\\') {
        text.push_str(&escaped[..start]);
        let (character, length) = match escaped.as_bytes()[start + 1] {
            b'b' => ('\u{8}', 2),
            b'f' => ('\u{c}', 2),
            b'n' => ('\n', 2),
            b'r' => ('\r', 2),
            b't' => ('\t', 2),
            b'u' => unicode_escape(&escaped[start..])?,
            itself => (itself.into(), 2),
        };
        text.push(character);
        escaped = &escaped[start + length..];
    }
    Ok(text + escaped)
}

/// The character of one `\uXXXX` or of a pair of them, and their length.
fn unicode_escape(text: &str) -> Result<(char, usize)> {
    let (code, length) = match (code_unit(text), code_unit(&text[6..])) {
        (Some(0), _) => {
            return Err(Error::new(SqlState::UNTRANSLATABLE_CHARACTER, "unsupported Unicode escape sequence")
                .with_detail("\\u0000 cannot be converted to text."));
        }
        (Some(high @ 0xd800..0xdc00), Some(low @ 0xdc00..0xe000)) => {
            (Some(0x1_0000 + ((high & 0x3ff) << 10 | low & 0x3ff)), 12)
        }
        (unit, _) => (unit, 6),
    };
    let character = code.and_then(char::from_u32);
    Ok((character.ok_or_else(|| invalid("Unicode low surrogate must follow a high surrogate."))?, length))
}

fn invalid(detail: impl Into<String>) -> Error {
    Error::new(SqlState::INVALID_TEXT_REPRESENTATION, "invalid input syntax for type json").with_detail(detail)
}

#[cold]
fn invalid_token(token: &str) -> Error {
    invalid(format!("Token \"{token}\" is invalid."))
}

#[cold]
fn expected(what: &str, token: &str) -> Error {
    match token {
        "" => invalid("The input string ended unexpectedly."),
        _ => invalid(format!("Expected {what}, but found \"{token}\".")),
    }
}

pub(crate) fn too_deep() -> Error {
    Error::new(SqlState::STATEMENT_TOO_COMPLEX, format!("JSON is nested more than {MAX_DEPTH} levels deep"))
}
