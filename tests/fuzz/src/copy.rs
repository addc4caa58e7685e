//! COPY. An input has two parts: the statement's options, and the data.

use freshet_format::copy::{Options, Reader, Writer};
use freshet_sql::ast::{Command, NamedOption, Statement};
use freshet_value::{Column, Datum, Error, Result, TimeZone, Type, row, text};

use crate::{SEPARATOR, parts};

fn columns() -> Vec<Column> {
    let types = [("k", Type::Int4), ("v", Type::Text), ("b", Type::Bytea), ("a", Type::array_of(Type::Text))];
    types.map(|(name, ty)| Column::new(name, ty)).into()
}

pub fn run(input: &[u8]) -> Result<()> {
    let mut parts = parts(input);
    let (options, data) = (text::from_utf8(parts.next().unwrap_or_default())?, parts.next().unwrap_or_default());
    let options = named(options)?;
    let whole = read(&options, data, usize::MAX);
    assert_eq!(read(&options, data, 1 + data.len() % 7).ok().as_ref(), whole.as_ref().ok(), "in small pieces");
    let rows = whole?;
    for format in ["", "CSV HEADER", "BINARY"] {
        let options = named(format)?;
        let written = write(&options, &rows).expect("any rows can be written as UTF-8");
        assert_eq!(read(&options, &written, usize::MAX).as_ref(), Ok(&rows), "{format}");
    }
    // Options of one's own need not read back: NULL's text may also be a value's.
    let _ = write(&options, &rows);
    Ok(())
}

fn named(options: &str) -> Result<Vec<NamedOption>> {
    match freshet_sql::parse(&format!("COPY t FROM STDIN {options}"))?.remove(0).statement {
        Statement::Command(Command::CopyFrom { options, .. }) => Ok(options),
        _ => Err(Error::unsupported("another statement")),
    }
}

fn read(options: &[NamedOption], data: &[u8], piece_bytes: usize) -> Result<Vec<Vec<u8>>> {
    let mut reader = Reader::new(Options::for_reading(options, &columns())?, "t", columns(), TimeZone::UTC);
    let mut rows = Vec::new();
    let mut keep = |datums: &[Datum]| {
        rows.push(row::pack(datums.iter().copied()));
        Ok(())
    };
    data.chunks(piece_bytes).try_for_each(|piece| reader.feed(piece, &mut keep))?;
    reader.finish(&mut keep).map(|()| rows)
}

fn write(options: &[NamedOption], rows: &[Vec<u8>]) -> Result<Vec<u8>> {
    let mut writer = Writer::new(Options::for_writing(options, &columns())?, columns(), TimeZone::UTC);
    let mut data = writer.header()?.unwrap_or_default().to_vec();
    for row in rows {
        data.extend(writer.row(row)?);
    }
    data.extend(writer.trailer().unwrap_or_default());
    Ok(data)
}

pub fn seeds() -> Vec<Vec<u8>> {
    let data = "1\ta\\tb\\101\\x42, \"c\"\t\\\\x00ff\t{x,NULL,\"y z\"}\r\n2\t°\\n\t\\N\t{}\r\n\\.\r\n";
    let rows = read(&[], data.as_bytes(), usize::MAX).unwrap();
    let formats = [
        "HEADER DELIMITER '|' NULL 'nil'",
        "CSV HEADER",
        "CSV QUOTE '''' ESCAPE '\\'",
        "BINARY",
        "ENCODING 'win1252'",
        "ENCODING 'latin1'",
        "CSV ENCODING 'sjis'",
        "CSV ENCODING 'gb18030'",
        "ENCODING 'utf-16'",
        "CSV ENCODING 'utf-16be'",
    ];
    let written = formats.map(|options| (options, write(&named(options).unwrap(), &rows).unwrap()));
    let forced = "(FORMAT csv, HEADER match, FORCE_NULL (v), FORCE_NOT_NULL (b))";
    let by_hand = [("", data.into()), (forced, "\u{feff}k,v,b,a\n1,\"\",,{}".into())];
    written.into_iter().chain(by_hand).map(|(options, data)| [options.as_bytes(), &data].join(SEPARATOR)).collect()
}
