//! Making columns of values, and of packed rows.

use arrow_buffer::{NullBufferBuilder, OffsetBuffer};
use freshet_value::{Datum, Word, row};

use crate::rows::append;
use crate::{Column, Packed};

/// Keeps words for as long as all the values are of one kind.
pub struct ColumnBuilder {
    /// Absent until a value is not NULL, and again once the values are packed.
    word: Option<Word>,
    /// The words; or where each packed value starts, and the last one ends.
    numbers: Vec<i64>,
    nulls: NullBufferBuilder,
    packed: Option<Vec<u8>>,
    packed_capacity: usize,
}

impl ColumnBuilder {
    pub fn new(capacity: usize) -> Self {
        Self::with_room(capacity, 0)
    }

    /// For so many values, which take `packed_capacity` bytes unless they are words.
    pub fn with_room(capacity: usize, packed_capacity: usize) -> Self {
        let (numbers, nulls) = (Vec::with_capacity(capacity + 1), NullBufferBuilder::new(capacity));
        Self { word: None, numbers, nulls, packed: None, packed_capacity }
    }

    #[inline(always)]
    pub fn push(&mut self, datum: Datum) {
        match datum {
            Datum::Int(value) => self.push_word(Word::Int, value),
            Datum::Date(days) => self.push_word(Word::Date, days.into()),
            Datum::Timestamp(micros) => self.push_word(Word::Timestamp, micros),
            Datum::Text(text) => self.write(|out| row::push_text(out, text)),
            _ => self.push_any(datum),
        }
    }

    fn push_any(&mut self, datum: Datum) {
        match Word::of(datum) {
            Some((word, value)) => self.push_word(word, value),
            None if datum.is_null() => self.push_packed(row::ONE_NULL),
            None => self.write(|out| row::push(out, datum)),
        }
    }

    /// Adds one packed datum.
    #[inline]
    pub fn push_packed(&mut self, datum: &[u8]) {
        if self.packed.is_none() {
            if let Some((word, value, _)) = Word::split(datum) {
                return self.push_word(word, value);
            } else if datum == row::ONE_NULL {
                self.count_present();
                self.nulls.append_null();
                return self.numbers.push(0);
            }
        }
        self.write(|out| append(out, datum));
    }

    #[inline(always)]
    fn push_word(&mut self, word: Word, value: i64) {
        if self.word == Some(word) { self.numbers.push(value) } else { self.push_other_word(word, value) }
    }

    fn push_other_word(&mut self, word: Word, value: i64) {
        if self.word.is_none() && self.packed.is_none() {
            self.word = Some(word);
            self.numbers.push(value);
        } else {
            self.write(|out| word.push(out, value));
        }
    }

    pub fn extend(&mut self, column: &Column) {
        match column {
            Column::Words(..) => (0..column.len()).for_each(|row| self.push(column.datum(row))),
            _ => (0..column.len()).for_each(|row| self.push_packed(column.packed(row))),
        }
    }

    /// Words are pushed without a note that they are not NULL.
    fn count_present(&mut self) {
        self.nulls.append_n_non_nulls(self.numbers.len() - self.nulls.len());
    }

    #[inline]
    fn write(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        if self.packed.is_none() {
            self.pack_words();
        }
        if let Some(packed) = &mut self.packed {
            write(packed);
            self.numbers.push(packed.len() as i64);
        }
    }

    #[cold]
    fn pack_words(&mut self) {
        self.count_present();
        let (word, nulls, mut packed) =
            (self.word.take(), self.nulls.finish(), Vec::with_capacity(self.packed_capacity));
        for (row, number) in self.numbers.iter_mut().enumerate() {
            match word.filter(|_| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))) {
                Some(word) => word.push(&mut packed, *number),
                None => packed.extend_from_slice(row::ONE_NULL),
            }
            *number = packed.len() as i64;
        }
        self.numbers.insert(0, 0);
        self.packed = Some(packed);
    }

    /// The size of the values that are not words.
    #[inline]
    pub fn packed_bytes(&self) -> usize {
        self.packed.as_ref().map_or(0, Vec::len)
    }

    pub fn finish(mut self) -> Column {
        if let Some(packed) = self.packed {
            return Column::Packed(Packed::new(OffsetBuffer::new(self.numbers.into()), packed.into(), None));
        }
        self.count_present();
        match self.word {
            Some(word) => Column::words(word, self.numbers, self.nulls.finish()),
            None => Column::constant(Datum::Null, self.numbers.len()),
        }
    }
}

/// Takes packed rows apart, a column at a time, so that the processor meets one kind of tag after another.
pub struct Unpacker<'a> {
    rests: Vec<&'a [u8]>,
    is_short: bool,
}

impl<'a> Unpacker<'a> {
    /// Any bytes may be given.
    pub fn new(rows: impl IntoIterator<Item = &'a [u8]>) -> Self {
        Self { rests: rows.into_iter().collect(), is_short: false }
    }

    /// It is NULL in the rows that have ended.
    pub fn next_column(&mut self) -> Column {
        // The first rows tell about how much room packed values will need.
        let sample = self.rests.iter().take(8).filter_map(|rest| row::split_first(rest)).map(|(datum, _)| datum.len());
        let packed_bytes = sample.min().unwrap_or(0).min(1 << 10) * self.rests.len();
        let mut builder = ColumnBuilder::with_room(self.rests.len(), packed_bytes + packed_bytes / 4);
        for rest in &mut self.rests {
            if builder.word.is_some()
                && let Some((word, value, after)) = Word::split(rest)
            {
                builder.push_word(word, value);
                *rest = after;
            } else if let Some((datum, after)) = row::split_first(rest) {
                builder.push_packed(datum);
                *rest = after;
            } else {
                builder.push(Datum::Null);
                self.is_short = true;
            }
        }
        builder.finish()
    }

    pub fn skip_column(&mut self) {
        self.rests.iter_mut().for_each(|rest| *rest = row::split_first(rest).map_or(&[], |(_, after)| after));
    }

    /// Whether every row was exactly the columns that have been read.
    pub fn is_exact(&self) -> bool {
        !self.is_short && self.rests.iter().all(|rest| rest.is_empty())
    }
}
