//! Numbers the distinct rows of some columns: the table behind every hash join and grouping.
//!
//! Each value is first given a code of 64 bits. An integer or a date is its own code, and anything else has its number
//! among the column's values, so a dictionary is hashed once and not for each row.

use arrow_array::{Array, UInt32Array};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use freshet_value::{Datum, Error, Order, Result, Word, key, row};

use crate::word_table::WordTable;
use crate::{ABSENT, Column, KeySet};

/// Which values are one key. NULL is the same as NULL under both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sameness {
    /// Those that SQL calls equal.
    Equal,
    /// Those that display alike, as 1.0 and 1.00 do not.
    Identical,
}

pub struct KeyTable {
    sameness: Sameness,
    coders: Vec<Coder>,
    /// Its first parts are the columns' codes.
    table: WordTable,
}

#[derive(Default)]
struct Coder {
    values: Values,
    /// The part of the table that says where the column is NULL, once it has been. The code is zero there.
    null_flags: Option<usize>,
}

#[derive(Default)]
enum Values {
    #[default]
    OnlyNulls,
    Words(Word),
    Numbered(KeySet),
}

/// A column's codes, and where it is NULL.
type Codes = (ScalarBuffer<i64>, Option<NullBuffer>);

/// Stands for NULL until the flags have been made.
const NULL_CODE: i64 = -1;
/// The code of a value that the table has never seen.
const UNKNOWN_CODE: i64 = -2;

impl KeyTable {
    pub fn new(arity: usize, sameness: Sameness) -> Self {
        let mut table = WordTable::default();
        let coders = (0..arity).map(|_| table.add_part()).map(|_| Coder::default()).collect();
        Self { sameness, coders, table }
    }

    /// The number of distinct keys.
    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn bytes(&self) -> usize {
        let bytes = |coder: &Coder| if let Values::Numbered(values) = &coder.values { values.bytes() } else { 0 };
        self.table.bytes() + self.coders.iter().map(bytes).sum::<usize>()
    }

    /// Every value that one column of the keys has, and perhaps others, if they are their own codes.
    pub fn words(&self, column: usize) -> Option<Column> {
        let Values::Words(word) = self.coders[column].values else { return None };
        Some(Column::words(word, self.table.parts[column].clone(), None))
    }

    /// Makes room for so many more keys.
    pub fn reserve(&mut self, more: usize) {
        self.table.reserve(more);
    }

    /// The number of the key of each of `len` rows. New keys get the next numbers.
    pub fn insert(&mut self, keys: &[Column], len: usize) -> Result<Vec<u32>> {
        if keys.is_empty() && !self.is_empty() {
            return Ok(vec![0; len]);
        }
        let mut codes = Vec::with_capacity(keys.len());
        for (coder, column) in self.coders.iter_mut().zip(keys) {
            if let (Values::OnlyNulls, Some(row)) = (&coder.values, (0..len).find(|&row| !column.is_null(row))) {
                let word = Word::of(column.datum(row)).map(|(word, _)| word).filter(|word| word.is_plain());
                coder.values = word.map_or_else(|| Values::Numbered(KeySet::default()), Values::Words);
            }
            let (values, nulls) = match &mut coder.values {
                Values::Numbered(known) => numbered(column, self.sameness, |it| Ok(known.insert(it)?.0 as i64))?,
                other => other.words(column)?,
            };
            if nulls.is_some() && coder.null_flags.is_none() {
                coder.null_flags = Some(self.table.add_part());
            }
            codes.push((values, nulls));
        }
        let parts = self.parts(&codes);
        self.table.insert(&Vec::from_iter(parts.iter().map(|part| &part[..])), len)
    }

    /// The number of the key of each of `len` rows, or [`ABSENT`].
    pub fn find(&self, keys: &[Column], len: usize) -> Result<Vec<u32>> {
        let codes = self.coders.iter().zip(keys).map(|(coder, column)| match &coder.values {
            Values::Numbered(known) => {
                numbered(column, self.sameness, |it| Ok(known.find(it).map_or(UNKNOWN_CODE, |code| code as i64)))
            }
            Values::OnlyNulls => numbered(column, Sameness::Identical, |_| Ok(UNKNOWN_CODE)),
            other => other.words(column),
        });
        let codes = codes.collect::<Result<Vec<_>>>()?;
        let parts = self.parts(&codes);
        let mut found = self.table.find(&Vec::from_iter(parts.iter().map(|part| &part[..])), len);
        for (coder, (_, nulls)) in self.coders.iter().zip(&codes) {
            if let (None, Some(nulls)) = (coder.null_flags, nulls) {
                found.iter_mut().zip(nulls).filter(|(_, is_valid)| !is_valid).for_each(|(it, _)| *it = ABSENT);
            }
        }
        Ok(found)
    }

    fn parts(&self, codes: &[Codes]) -> Vec<ScalarBuffer<i64>> {
        let mut parts = Vec::from_iter(codes.iter().map(|(values, _)| values.clone()));
        parts.resize_with(self.table.parts.len(), || Vec::new().into());
        for (place, (coder, (values, nulls))) in self.coders.iter().zip(codes).enumerate() {
            let Some(flags) = coder.null_flags else { continue };
            parts[flags] = vec![0; values.len()].into();
            if let Some(nulls) = nulls {
                parts[place] = values.iter().zip(nulls).map(|(code, is_valid)| code * i64::from(is_valid)).collect();
                parts[flags] = nulls.iter().map(|is_valid| i64::from(!is_valid)).collect();
            }
        }
        parts
    }

    /// Whether some column has two values that are equal, and yet were told apart.
    pub fn has_equal_spellings(&self) -> bool {
        let has_twins = |known: &KeySet| {
            let values = (0..known.len()).map(|number| known.get(number));
            let is_plain = |datum| matches!(datum, Datum::Text(_) | Datum::Bytes(_) | Datum::Uuid(_));
            let (mut seen, mut buffer) = (KeySet::default(), Vec::new());
            !values.clone().take(1).flat_map(row::iter).all(is_plain)
                && values.into_iter().any(|value| {
                    buffer.clear();
                    key::push_row(&mut buffer, value);
                    !matches!(seen.insert(&buffer), Ok((_, true)))
                })
        };
        self.sameness == Sameness::Identical
            && self.coders.iter().any(|coder| matches!(&coder.values, Values::Numbered(known) if has_twins(known)))
    }

    /// The keys, in the order of their numbers. The table must tell apart what is not [identical](Sameness::Identical).
    pub fn into_keys(mut self) -> Vec<Column> {
        let len = self.len();
        let column = |(place, coder): (usize, Coder)| {
            let codes = std::mem::take(&mut self.table.parts[place]);
            let flags = coder.null_flags.map(|flags| &self.table.parts[flags]);
            match coder.values {
                Values::OnlyNulls => Column::constant(Datum::Null, len),
                Values::Words(word) => {
                    Column::words(word, codes, flags.map(|flags| flags.iter().map(|flag| *flag == 0).collect()))
                }
                Values::Numbered(mut known) => {
                    let null = flags.and_then(|_| known.insert(row::ONE_NULL).ok()).map_or(0, |(number, _)| number);
                    let is_null = |row: usize| flags.is_some_and(|flags| flags[row] != 0);
                    let codes =
                        codes.iter().enumerate().map(|(row, it)| if is_null(row) { null as u32 } else { *it as u32 });
                    Column::Dictionary(UInt32Array::from_iter_values(codes), known.into_packed())
                }
            }
        };
        self.coders.into_iter().enumerate().map(column).collect()
    }
}

impl Values {
    fn words(&self, column: &Column) -> Result<Codes> {
        match (self, column.as_words()) {
            (Self::Words(own), Some((word, values))) if *own == word => {
                Ok((values.values().clone(), values.nulls().filter(|nulls| nulls.null_count() > 0).cloned()))
            }
            _ => numbered(column, Sameness::Identical, |_| Err(Error::internal("a key has values of two types"))),
        }
    }
}

/// Codes from `number`, which is given the bytes that stand for each value that is not NULL.
fn numbered(column: &Column, sameness: Sameness, mut number: impl FnMut(&[u8]) -> Result<i64>) -> Result<Codes> {
    let mut buffer = Vec::new();
    let mut code = |row: usize| {
        buffer.clear();
        match (sameness, column) {
            _ if column.is_null(row) => return Ok(NULL_CODE),
            (Sameness::Equal, _) => column.push_key(row, Order::ASCENDING, &mut buffer),
            (Sameness::Identical, Column::Words(..)) => column.push_value(row, &mut buffer),
            (Sameness::Identical, _) => return number(column.packed(row)),
        }
        number(&buffer)
    };
    let mut codes = vec![0; column.len()];
    match column {
        Column::Constant(_, 1..) => codes.fill(code(0)?),
        Column::Dictionary(positions, values) if values.len() <= positions.len() => {
            let mut known = vec![i64::MIN; values.len()];
            for (row, (out, &position)) in codes.iter_mut().zip(positions.values()).enumerate() {
                let known = &mut known[position as usize];
                if *known == i64::MIN {
                    *known = code(row)?;
                }
                *out = *known;
            }
        }
        _ => codes.iter_mut().enumerate().try_for_each(|(row, out)| code(row).map(|code| *out = code))?,
    }
    let nulls = codes.contains(&NULL_CODE).then(|| codes.iter().map(|code| *code != NULL_CODE).collect());
    Ok((codes.into(), nulls))
}
