//! From JSON text to `jsonb`. Members are packed where they are read, and moved into their container when it ends.

use std::ops::Range;

use super::Jsonb;
use crate::array::check_input_size;
use crate::json::{Reader, Start, unescape};
use crate::{Arena, Array, Datum, Numeric, Result, row};

/// One that is used for many texts allocates nothing for most of them.
#[derive(Default)]
pub struct JsonbParser {
    packed: Vec<u8>,
    /// Of the objects that have yet to end.
    fields: Vec<Field>,
    members: Vec<u8>,
    /// It grows by the room that numbers take, which their text does not bound.
    size: usize,
}

/// Places in `packed`.
struct Field {
    /// The key's datum, and then the value's.
    whole: Range<usize>,
    /// The key's text.
    key: Range<usize>,
    /// The key's length and its first byte, which mostly decide its place.
    rank: u64,
}

/// So many bytes are copied at once, which is quicker than a copy of varying length.
const CHUNK: usize = 32;

impl JsonbParser {
    pub(super) fn for_length(length: usize) -> Self {
        Self { packed: Vec::with_capacity(length), ..Self::default() }
    }

    pub fn parse(&mut self, text: &str, arena: &Arena) -> Result<Jsonb<'_>> {
        self.packed.clear();
        self.fields.clear();
        self.size = text.len();
        let mut reader = Reader::new(text);
        self.value(&mut reader, arena)?;
        reader.finish()?;
        Ok(Jsonb(&self.packed))
    }

    #[inline(always)]
    fn value(&mut self, reader: &mut Reader, arena: &Arena) -> Result<()> {
        if let Some(text) = reader.plain_string() {
            row::push_text(&mut self.packed, text);
        } else if let Some(integer) = reader.plain_integer() {
            row::push_whole_number(&mut self.packed, integer);
        } else {
            return self.any_value(reader, arena);
        }
        Ok(())
    }

    fn any_value(&mut self, reader: &mut Reader, arena: &Arena) -> Result<()> {
        let start = self.packed.len();
        match reader.start_value()? {
            Start::Null => row::push(&mut self.packed, Datum::Null),
            Start::Bool(value) => row::push(&mut self.packed, Datum::Bool(value)),
            Start::Number(text) => {
                let number = Numeric::parse(text, arena)?;
                row::push(&mut self.packed, Datum::Numeric(number));
                self.size += self.packed.len() - start + usize::from(number.scale());
                check_input_size(self.size)?;
            }
            Start::String(escaped) => row::push(&mut self.packed, Datum::Text(&unescape(escaped)?)),
            Start::Array => {
                reader.each_element(|reader| self.value(reader, arena))?;
                self.members.clear();
                self.members.extend_from_slice(&self.packed[start..]);
                self.packed.truncate(start);
                row::push(&mut self.packed, Datum::Array(Array::from_packed(&self.members)));
            }
            Start::Object => {
                let first = self.fields.len();
                reader.each_field(|reader, key| self.field(&key.text()?, reader, arena))?;
                self.end_object(start, first);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn field(&mut self, key: &str, reader: &mut Reader, arena: &Arena) -> Result<()> {
        let (start, rank) = (self.packed.len(), (key.len() as u64) << 8 | u64::from(key.bytes().next().unwrap_or(0)));
        row::push_text(&mut self.packed, key);
        let key = self.packed.len() - key.len()..self.packed.len();
        self.value(reader, arena)?;
        self.fields.push(Field { whole: start..self.packed.len(), key, rank });
        Ok(())
    }

    /// The object's bytes begin at `start`, and its fields at `first`.
    fn end_object(&mut self, start: usize, first: usize) {
        self.packed.extend_from_slice(&[0; CHUNK]);
        let (fields, packed) = (&mut self.fields[first..], &self.packed);
        let order =
            |a: &Field, b: &Field| a.rank.cmp(&b.rank).then_with(|| packed[a.key.clone()].cmp(&packed[b.key.clone()]));
        // The sort is stable, and of fields with one key the last wins.
        fields.sort_by(order);
        self.members.clear();
        self.members.reserve(packed.len() - start);
        for alike in fields.chunk_by(|a, b| order(a, b).is_eq()) {
            let whole = alike[alike.len() - 1].whole.clone();
            if whole.len() <= CHUNK {
                let end = self.members.len() + whole.len();
                self.members.extend_from_slice(&packed[whole.start..][..CHUNK]);
                self.members.truncate(end);
            } else {
                self.members.extend_from_slice(&packed[whole]);
            }
        }
        self.fields.truncate(first);
        self.packed.truncate(start);
        row::push(&mut self.packed, Datum::Record(Array::from_packed(&self.members)));
    }
}
