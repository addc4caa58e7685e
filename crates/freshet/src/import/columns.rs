//! Decides where each of the file's columns goes, and how its values are read.

use freshet_sql::quote_identifier;
use freshet_value::{Error, Result, SqlState, Type};

use super::date::DateOrder;
use super::load::{Table, TableColumn};
use super::number::DecimalMark;
use super::reading::Reading;
use super::sheet::Sheet;
use super::survey::{Example, Family, Profile, Survey, Tally};
use super::{names, shown, unreadable};

pub struct Plan {
    pub columns: Vec<Column>,
    /// What was decided that could be wrong.
    pub notes: Vec<String>,
}

pub struct Column {
    /// Among a row's cells.
    pub place: usize,
    pub target: TableColumn,
    /// Of numbers and dates. The server reads the rest.
    pub reading: Option<Reading>,
    pub unit: Option<char>,
}

impl Plan {
    pub fn new(sheet: &Sheet, survey: &Survey, table: &mut Table) -> Result<Self> {
        let (mut plan, given) = (Self { columns: Vec::new(), notes: Vec::new() }, sheet.given);
        let name = |place: usize| names::of_column(&survey.names[place], place);
        let find = |wanted: &str| {
            let place = (0..survey.names.len()).find(|place| names::are_alike(&name(*place), wanted));
            place.ok_or_else(|| Error::new(SqlState::UNDEFINED_COLUMN, format!("there is no column {}", shown(wanted))))
        };
        let skipped: Vec<_> = given.skip_column.iter().map(|name| find(name)).collect::<Result<_>>()?;
        let typed: Vec<_> = given.types.iter().map(|(name, ty)| Ok((find(name)?, ty))).collect::<Result<_>>()?;
        if table.columns.is_some() && !typed.is_empty() {
            let message = format!("--type is for a new table, and {} exists", table.name);
            return Err(Error::new(SqlState::DUPLICATE_TABLE, message));
        }
        for (place, profile) in survey.columns.iter().enumerate().filter(|(place, _)| !skipped.contains(place)) {
            let is_positional = given.no_header && table.columns.as_ref().is_some_and(|it| place < it.len());
            if survey.names[place].is_empty() && profile.values == 0 && profile.placeholder.is_none() && !is_positional
            {
                continue;
            }
            let target = match (&table.columns, typed.iter().find(|(typed, _)| *typed == place)) {
                (Some(existing), _) if is_positional => existing[place].clone(),
                (Some(existing), _) => plan.existing_column(existing, &survey.names[place], &name(place))?,
                (None, Some((_, ty))) => table.declare(plan.unused_name(name(place)), ty)?,
                (None, None) => plan.new_column(plan.unused_name(name(place)), profile),
            };
            plan.columns.push(Column { place, target, reading: None, unit: None });
        }
        if plan.columns.is_empty() {
            return Err(unreadable("the file has no column to load"));
        }
        let is_inferred = |place: usize| table.columns.is_none() && typed.iter().all(|(typed, _)| *typed != place);
        plan.choose_readings(sheet, survey, is_inferred)?;
        Ok(plan)
    }

    fn has(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column.target.name == name)
    }

    fn unused_name(&self, stem: String) -> String {
        let numbered = (2..).map(|number| format!("{stem}_{number}"));
        [stem.clone()].into_iter().chain(numbered).find(|name| !self.has(name)).unwrap_or_default()
    }

    fn existing_column(&self, table: &[TableColumn], written: &str, name: &str) -> Result<TableColumn> {
        // The second is the name that a new table would have given it.
        let spellings = [written.to_owned(), self.unused_name(name.to_owned())];
        spellings.iter().filter_map(|it| names::find(table, it)).find(|it| !self.has(&it.name)).cloned().ok_or_else(
            || {
                let all: Vec<_> = table.iter().map(|column| quote_identifier(&column.name)).collect();
                let column = shown(if written.is_empty() { name } else { written });
                Error::new(SqlState::UNDEFINED_COLUMN, format!("the table has no place for the column {column}"))
                    .with_detail(format!("Its columns are {}.", all.join(", ")))
                    .with_hint(format!(
                        "Leave it out with --skip-column {name}. If no line names the columns, add --no-header."
                    ))
            },
        )
    }

    fn new_column(&mut self, name: String, profile: &Profile) -> TableColumn {
        let tallies = profile.families.iter().flat_map(|family| &family.tallies);
        let best = tallies.filter(|tally| tally.is_certain).max_by_key(|tally| tally.count);
        let ty = match best {
            _ if profile.has_nested_json => Type::Jsonb,
            Some(Tally { first_miss: None, ty: Some(ty), .. }) => ty.clone(),
            Some(Tally { first_miss: Some(Example { line, shown }), ty: Some(ty), count, .. })
                if count * 2 >= profile.values && *ty != Type::Text =>
            {
                self.notes.push(format!(
                    "column {name} is text and not {ty}, because line {line} has {shown}; see --null and --type"
                ));
                Type::Text
            }
            _ => Type::Text,
        };
        TableColumn { name, declared: ty.to_string(), ty }
    }

    fn choose_readings(&mut self, sheet: &Sheet, survey: &Survey, is_inferred: impl Fn(usize) -> bool) -> Result<()> {
        let family = |column: &Column| family_for(&survey.columns[column.place], &column.target.ty);
        // A file is written in one way, so what is plain in one column settles the others.
        let evident: Vec<Reading> =
            self.columns.iter().filter_map(|column| Some(leader(family(column)?)?.reading)).collect();
        let separator = sheet.layout.as_ref().and_then(|layout| layout.dialect.separator);
        for column in &mut self.columns {
            let name = &column.target.name;
            if let Some(family) = family(column) {
                if let Some(Example { line, shown }) = &survey.columns[column.place].year_first
                    && sheet.given.date_order.is_none()
                {
                    let message =
                        format!("line {line}, column {name}: {shown} is ambiguous, and could have the year first");
                    return Err(
                        unreadable(message).with_hint("Add --date-order ymd, --date-order dmy or --date-order mdy.")
                    );
                }
                let tally = leader(family).map_or_else(|| settle(family, &evident, separator, name), Ok)?;
                (column.reading, column.unit) = (Some(tally.reading), tally.unit);
                // Rival readings can differ in type: 1.250 is a fraction to one, and a whole number to the other.
                if let Some(ty) = &tally.ty
                    && is_inferred(column.place)
                {
                    column.target.declared = ty.to_string();
                    column.target.ty = ty.clone();
                }
                self.notes.extend(tally.unit.map(|unit| format!("column {name} is loaded without its {unit} sign")));
            }
            if let Some(Example { line, shown }) = &survey.columns[column.place].placeholder
                && !column.target.takes_any_text()
            {
                self.notes.push(format!("column {name} has NULL for placeholders, such as {shown} on line {line}"));
            }
        }
        Ok(())
    }
}

fn family_for<'a>(profile: &'a Profile, ty: &Type) -> Option<&'a Family> {
    profile.families.iter().find(|family| match family.tallies[0].reading {
        Reading::Number(_) => {
            matches!(ty, Type::Int2 | Type::Int4 | Type::Int8 | Type::Float4 | Type::Float8 | Type::Numeric(_))
        }
        Reading::Date(_) => matches!(ty, Type::Date | Type::Timestamp | Type::TimestampTz),
        Reading::Time | Reading::Boolean | Reading::Uuid => false,
    })
}

/// The reading that fits more values than its rival.
fn leader(family: &Family) -> Option<&Tally> {
    match &family.tallies[..] {
        [one, other] if one.count == other.count => None,
        tallies => tallies.iter().max_by_key(|tally| tally.count),
    }
}

/// Chooses between two readings that fit equally.
fn settle<'a>(family: &'a Family, evident: &[Reading], separator: Option<u8>, column: &str) -> Result<&'a Tally> {
    let Some(Example { line, shown }) = &family.disputed else { return Ok(&family.tallies[0]) };
    let supported: Vec<_> = family.tallies.iter().filter(|tally| evident.contains(&tally.reading)).collect();
    let point = family.tallies.iter().find(|tally| tally.reading == Reading::Number(DecimalMark::Point));
    // 1.234 is what it seems, except where the semicolon suggests that the comma had another job.
    let plain = point.filter(|_| !shown.contains(',') && separator != Some(b';'));
    let (doubt, flags) = match (&supported[..], plain) {
        (_, Some(plain)) if separator != Some(b'\t') => return Ok(plain),
        ([only], _) => return Ok(only),
        (_, Some(plain)) => return Ok(plain),
        _ if family.tallies[0].reading == Reading::Date(DateOrder::Dmy) => {
            ("the day or the month first", "--date-order dmy or --date-order mdy")
        }
        _ => ("a decimal mark or a thousands separator", "--decimal point or --decimal comma"),
    };
    Err(unreadable(format!("line {line}, column {column}: {shown} is ambiguous, and could have {doubt}"))
        .with_hint(format!("Add {flags}.")))
}
