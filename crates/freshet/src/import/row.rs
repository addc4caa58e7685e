//! One row of the file, cut into cells.

use std::ops::Range;

/// A row is held whole, and one stray quote makes a row of all the rest of a file.
pub const MAX_ROW_BYTES: usize = 64 << 20;

/// Where a column is not text, these stand for no value.
const PLACEHOLDERS: [&str; 8] = ["", "-", "na", "n/a", "#n/a", "null", "none", "\\N"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Null,
    Bare,
    Quoted,
    JsonString,
    /// A number, `true` or `false`.
    JsonLiteral,
    /// An array or an object.
    JsonNested,
}

#[derive(Clone, Copy, Default)]
pub struct Cell<'a> {
    pub text: &'a str,
    pub form: Form,
}

impl Cell<'_> {
    pub fn is_placeholder(&self) -> bool {
        let text = self.text.trim();
        PLACEHOLDERS.iter().any(|word| text.eq_ignore_ascii_case(word))
    }
}

#[derive(Clone, Default)]
pub struct Row {
    /// Where it starts.
    pub line: u64,
    text: String,
    cells: Vec<(Range<usize>, Form)>,
}

impl Row {
    pub fn start(&mut self, line: u64) {
        self.line = line;
        self.text.clear();
        self.cells.clear();
    }

    pub fn set(&mut self, place: usize, text: &str, form: Form) {
        self.cells.resize(self.cells.len().max(place + 1), Default::default());
        self.cells[place] = (self.text.len()..self.text.len() + text.len(), form);
        self.text.push_str(text);
    }

    pub fn nullify(&mut self, is_null: impl Fn(Cell) -> bool) {
        for place in 0..self.width() {
            if is_null(self.cell(place)) {
                self.cells[place] = Default::default();
            }
        }
    }

    pub fn width(&self) -> usize {
        self.cells.len()
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + size_of_val(self.cells.as_slice())
    }

    /// NULL past the row's end.
    pub fn cell(&self, place: usize) -> Cell<'_> {
        let cell = |(range, form): &(Range<usize>, Form)| Cell { text: &self.text[range.clone()], form: *form };
        self.cells.get(place).map(cell).unwrap_or_default()
    }

    pub fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        (0..self.width()).map(|place| self.cell(place))
    }

    pub fn filled(&self) -> impl Iterator<Item = Cell<'_>> {
        self.cells().filter(|cell| !cell.text.trim().is_empty())
    }

    /// The fence around a table that was copied from Markdown counts too.
    pub fn is_blank(&self) -> bool {
        self.filled().next().is_none() || (self.width() == 1 && self.text.starts_with("```"))
    }
}
