//! The table on the server: what it is like, and one transaction that creates and fills it.

use std::io::{BufWriter, Write};

use freshet_sql::quote_identifier;
use freshet_value::{Error, Result, SqlState, Type};
use postgres::Client;

use super::columns::{Column, Plan};
use super::connection::failure;
use super::row::Row;
use super::sheet::Sheet;
use super::shown;

const SEND_BYTES: usize = 64 << 10;

pub struct Table {
    client: Client,
    /// As it stands in a statement.
    pub name: String,
    /// Absent if it is yet to be created.
    pub columns: Option<Vec<TableColumn>>,
}

#[derive(Clone)]
pub struct TableColumn {
    pub name: String,
    pub ty: Type,
    /// The type as CREATE TABLE is to spell it.
    pub declared: String,
}

impl TableColumn {
    fn described(column: &postgres::Column) -> Self {
        let ty = Type::from_oid(column.type_().oid()).unwrap_or(Type::Text);
        Self { name: column.name().to_owned(), declared: ty.to_string(), ty }
    }

    pub fn takes_any_text(&self) -> bool {
        matches!(self.ty, Type::Text | Type::Varchar(_) | Type::Char(_) | Type::Name)
    }
}

impl Table {
    pub fn find(mut client: Client, name: String) -> Result<Self> {
        let columns = match client.prepare(&format!("SELECT * FROM {name}")) {
            Ok(statement) => Some(statement.columns().iter().map(TableColumn::described).collect()),
            Err(error) if error.code() == Some(&postgres::error::SqlState::UNDEFINED_TABLE) => None,
            Err(error) => return Err(failure(error)),
        };
        Ok(Self { client, name, columns })
    }

    /// A new column of a type that the user has spelled.
    pub fn declare(&mut self, name: String, declared: &str) -> Result<TableColumn> {
        let invalid = || Error::new(SqlState::SYNTAX_ERROR, format!("{} is not a type", shown(declared)));
        let (name_part, modifier) = declared.split_once('(').unwrap_or((declared, ""));
        let is_name = name_part.chars().all(|it| it.is_ascii_alphanumeric() || " []".contains(it));
        if !is_name || !modifier.chars().all(|it| it.is_ascii_digit() || " ,)[]".contains(it)) {
            return Err(invalid());
        }
        let statement = self.client.prepare(&format!("SELECT CAST(NULL AS {declared})")).map_err(failure)?;
        let column = statement.columns().first().ok_or_else(invalid)?;
        Ok(TableColumn { name, declared: declared.to_owned(), ..TableColumn::described(column) })
    }

    /// The statement that creates it, unless it exists.
    pub fn creation(&self, plan: &Plan) -> Option<String> {
        let declare =
            |Column { target, .. }: &Column| format!("\n    {} {}", quote_identifier(&target.name), target.declared);
        let columns: Vec<_> = plan.columns.iter().map(declare).collect();
        self.columns.is_none().then(|| format!("CREATE TABLE {} ({}\n)", self.name, columns.join(",")))
    }

    /// Loads every row, or nothing.
    pub fn load(&mut self, sheet: &Sheet, plan: &Plan) -> Result<()> {
        let names: Vec<_> = plan.columns.iter().map(|column| quote_identifier(&column.target.name)).collect();
        let (creation, copy) = (self.creation(plan), format!("COPY {} ({}) FROM STDIN", self.name, names.join(", ")));
        let mut transaction = self.client.transaction().map_err(failure)?;
        creation.map_or(Ok(()), |creation| transaction.batch_execute(&creation)).map_err(failure)?;
        let mut writer = BufWriter::with_capacity(SEND_BYTES, transaction.copy_in(&copy).map_err(failure)?);
        let mut line = Vec::new();
        sheet.read("loading", &mut |row| {
            line.clear();
            encode(plan, row, &mut line)?;
            Ok(writer.write_all(&line)?)
        })?;
        let writer = writer.into_inner().map_err(|error| error.into_error())?;
        writer.finish().map_err(|error| trace(failure(error), sheet, plan))?;
        transaction.commit().map_err(failure)
    }
}

/// One line of COPY's text format.
fn encode(plan: &Plan, row: &Row, line: &mut Vec<u8>) -> Result<()> {
    for (place, column) in plan.columns.iter().enumerate() {
        line.extend((place > 0).then_some(b'\t'));
        let Some(value) = column.value(row)? else {
            line.extend(b"\\N");
            continue;
        };
        for (at, byte) in value.bytes().enumerate() {
            match byte {
                b'\\' => line.extend(b"\\\\"),
                b'\t' => line.extend(b"\\t"),
                b'\n' => line.extend(b"\\n"),
                b'\r' => line.extend(b"\\r"),
                // At the start of the data it could be taken for a byte-order mark.
                0xef if at == 0 => line.extend(b"\\xef"),
                _ => line.push(byte),
            }
        }
    }
    line.push(b'\n');
    Ok(())
}

/// The server counts the rows that it was sent, and names a duplicate by its key. This finds the file's own line.
fn trace(mut error: Error, sheet: &Sheet, plan: &Plan) -> Error {
    let context = error.context.take().unwrap_or_default();
    let after_line = context.split_once(", line ").map_or("", |(_, rest)| rest);
    let (number, rest) = after_line.split_at(after_line.find([',', ':']).unwrap_or(after_line.len()));
    let number = number.parse::<u64>().ok();
    let is_blamed = |Column { target, .. }: &&Column| {
        rest.starts_with(&format!(", column {}:", target.name))
            || error.message.starts_with(&format!("null value in column \"{}\" ", target.name))
    };
    let key = error
        .detail
        .as_deref()
        .and_then(|it| it.strip_prefix("Key (")?.strip_suffix(") already exists.")?.split_once(")=("));
    let is_in_key =
        |column: &&Column| key.is_some_and(|(names, _)| names.split(", ").any(|it| it == column.target.name));
    let blamed = plan.columns.iter().find(|column| is_blamed(column) || is_in_key(column));
    let has_key = |row: &Row, (names, values): (&str, &str)| {
        let value = |name| plan.columns.iter().find(|it| it.target.name == name)?.value(row).ok()?;
        names.split(", ").map(value).collect::<Option<Vec<_>>>().is_some_and(|own| own.join(", ") == values)
    };
    let (mut sent, mut place) = (0, None);
    let mut look = |row: &Row| {
        sent += 1;
        if number == Some(sent) || key.is_some_and(|key| has_key(row, key)) {
            place = Some(blamed.map_or(format!("line {}", row.line), |column| column.locate(row)));
        }
        Ok(())
    };
    if (number.is_some() || key.is_some())
        && sheet.read("checking", &mut look).is_ok()
        && let Some(place) = place
    {
        error.message = format!("{place}: {}", error.message);
    }
    error
}
