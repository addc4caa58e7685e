//! What each reading makes of each column, over the whole file.

use freshet_value::{Result, Type};

use super::date::is_short_iso;
use super::reading::{DATES, NUMBERS, OTHERS, Reading, Value, is_typed};
use super::row::{Cell, Form, Row};
use super::sheet::Sheet;
use super::{Given, shown, unreadable};

/// Each holds all that those before it in its family do.
const WIDENING: [Type; 6] =
    [Type::Int8, Type::Numeric(None), Type::Date, Type::Timestamp, Type::TimestampTz, Type::Text];
const TOTALS: [&str; 7] = ["total", "totals", "grand total", "sum", "summe", "gesamt", "totaal"];

pub struct Survey {
    pub rows: u64,
    /// As they are written.
    pub names: Vec<String>,
    /// One for each name.
    pub columns: Vec<Profile>,
}

/// A value, and its line.
#[derive(Clone)]
pub struct Example {
    pub line: u64,
    pub shown: String,
}

pub struct Profile {
    /// Neither NULL nor placeholders.
    pub values: u64,
    /// The first, other than an empty text.
    pub placeholder: Option<Example>,
    pub has_nested_json: bool,
    /// The first value, if all could be dates such as 24-01-31.
    pub year_first: Option<Example>,
    /// Each has the rival readings of one kind of value.
    pub families: Vec<Family>,
}

pub struct Family {
    pub tallies: Vec<Tally>,
    /// The first value that the rivals read differently.
    pub disputed: Option<Example>,
}

pub struct Tally {
    pub reading: Reading,
    pub count: u64,
    pub first_miss: Option<Example>,
    /// What holds all that it read.
    pub ty: Option<Type>,
    /// It read a value that is not doubtful.
    pub is_certain: bool,
    pub unit: Option<char>,
}

impl Survey {
    pub fn of(sheet: &Sheet) -> Result<Self> {
        let (mut rows, mut columns, mut first, mut last) = (0, Vec::new(), None, Row::default());
        let names = sheet.read("reading", &mut |row| {
            rows += 1;
            columns.resize_with(columns.len().max(row.width()), || Profile::new(sheet.given));
            columns.iter_mut().zip(row.cells()).for_each(|(profile, cell)| profile.add(cell, row.line));
            first.get_or_insert_with(|| row.clone());
            last.clone_from(row);
            Ok(())
        })?;
        columns.resize_with(names.len(), || Profile::new(sheet.given));
        let survey = Self { rows, names, columns };
        if let Some(first) = first.filter(|_| sheet.layout.is_some() && !sheet.given.keep_odd_rows && rows > 1) {
            survey.check_ends(&first, &last)?;
        }
        Ok(survey)
    }

    /// A row of units would make every column text, and one of totals would double every sum.
    fn check_ends(&self, first: &Row, last: &Row) -> Result<()> {
        let is_lone_miss = |profile: &Profile| {
            let is_lone = |it: &&Tally| it.count > 1 && it.count + 1 == profile.values && it.is_certain;
            let mut tallies = profile.families.iter().flat_map(|family| &family.tallies).filter(is_lone);
            tallies.any(|tally| tally.first_miss.as_ref().is_some_and(|miss| miss.line == first.line))
        };
        let label = |row: &Row| row.filled().next().unwrap_or_default().text.to_owned();
        let (row, kind) = if !first.filled().any(is_typed) && self.columns.iter().any(is_lone_miss) {
            (first, "units or more of the header")
        } else if TOTALS.contains(&label(last).to_lowercase().trim_end_matches(':')) && last.filled().any(is_typed) {
            (last, "totals")
        } else {
            return Ok(());
        };
        let (line, value) = (row.line, shown(&label(row)));
        Err(unreadable(format!("line {line}, which has {value}, looks like {kind}, and not like data"))
            .with_hint(format!("Leave it out with --skip-line {line}, or load it with --keep-odd-rows.")))
    }
}

impl Profile {
    fn new(given: &Given) -> Self {
        let numbers = given.decimal.map_or(NUMBERS.to_vec(), |mark| vec![Reading::Number(mark)]);
        let dates = given.date_order.map_or(DATES.to_vec(), |order| vec![Reading::Date(order)]);
        let tally = |reading| Tally { reading, count: 0, first_miss: None, ty: None, is_certain: false, unit: None };
        let family = |rivals: Vec<Reading>| Family { tallies: rivals.into_iter().map(tally).collect(), disputed: None };
        let families = [numbers, dates].into_iter().chain(OTHERS.map(|other| vec![other])).map(family).collect();
        Self { values: 0, placeholder: None, has_nested_json: false, year_first: None, families }
    }

    fn add(&mut self, cell: Cell, line: u64) {
        let example = || Example { line, shown: shown(cell.text) };
        if cell.is_placeholder() {
            if !cell.text.trim().is_empty() {
                self.placeholder.get_or_insert_with(example);
            }
            return;
        }
        self.values += 1;
        self.has_nested_json |= cell.form == Form::JsonNested;
        let may_be_year_first = (self.values == 1 || self.year_first.is_some()) && is_short_iso(cell.text.trim());
        self.year_first = may_be_year_first.then(|| self.year_first.take().unwrap_or_else(example));
        for Family { tallies, disputed } in &mut self.families {
            let mut rival: Option<String> = None;
            for tally in tallies {
                let Some(value) = tally.reading.read(cell).filter(|value| tally.admit(value)) else {
                    tally.first_miss.get_or_insert_with(example);
                    continue;
                };
                if rival.is_some_and(|rival| rival != value.text) {
                    disputed.get_or_insert_with(example);
                }
                rival = Some(value.text);
            }
        }
    }
}

impl Tally {
    /// False for an amount in a second currency.
    fn admit(&mut self, value: &Value) -> bool {
        if value.unit.is_some_and(|unit| *self.unit.get_or_insert(unit) != unit) {
            return false;
        }
        self.count += 1;
        let width = |ty: &Type| WIDENING.iter().position(|it| it == ty);
        if self.ty.as_ref().is_none_or(|ty| width(ty) < width(&value.ty)) {
            self.ty = Some(value.ty.clone());
        }
        self.is_certain |= !value.is_doubtful;
        true
    }
}
