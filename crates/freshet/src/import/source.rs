//! The file's bytes, as UTF-8 with line numbers, from the start as often as they are wanted.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use freshet_copy::{Decoder, Encoding};
use freshet_value::{Error, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::unreadable;

const PIECE_BYTES: usize = 256 << 10;
const BAR: &str = "{msg:8} [{wide_bar}] {bytes} of {total_bytes}, {eta} left";

/// How other kinds of file begin, and what to do with them.
const NOT_TEXT: [(&[u8], &str, &str); 4] = [
    (b"PK\x03\x04", "a workbook or a zip archive", "Save the sheet as CSV, or unpack the archive."),
    (b"\xd0\xcf\x11\xe0", "a workbook", "Save the sheet as CSV."),
    (b"\x1f\x8b", "compressed", "Unpack it on the way: zcat FILE | freshet import - --table NAME"),
    (b"PAR1\x15", "a Parquet file", "Convert it to CSV or JSON Lines."),
];

/// In WIN1252 these are nothing or next to it, and in other encodings they are common.
const UNLIKELY_BYTES: &[u8] = b"\x81\x82\x83\x88\x8d\x8e\x8f\x90\x98\x9d\x9f";

pub struct Source {
    file: File,
    encoding: Encoding,
    /// The encoding is only the likeliest.
    pub is_guessed: bool,
}

impl Source {
    pub fn open(path: &Path, encoding: Option<Encoding>) -> Result<Self> {
        let mut file = if path == "-" { spool(io::stdin())? } else { File::open(path)? };
        if !file.metadata()?.is_file() {
            file = spool(file)?;
        }
        let mut start = Vec::new();
        file.rewind()?;
        (&file).take(8).read_to_end(&mut start)?;
        if let Some((_, kind, hint)) = NOT_TEXT.iter().find(|(signature, ..)| start.starts_with(signature)) {
            return Err(unreadable(format!("the file is {kind}, and not text")).with_hint(*hint));
        }
        let known = encoding.or(Encoding::evident_from(&start));
        let encoding = known.map_or_else(|| unmarked_encoding(&file), Ok)?;
        Ok(Self { file, encoding, is_guessed: known.is_none() && encoding != Encoding::UTF8 })
    }

    /// One at a time. With a `task`, a terminal shows its progress.
    pub fn text(&self, task: Option<&'static str>) -> Result<Text<'_>> {
        (&self.file).rewind()?;
        let style = ProgressStyle::with_template(BAR).map_err(Error::internal)?.progress_chars("=> ");
        let bar = match task {
            Some(task) => ProgressBar::new(self.file.metadata()?.len()).with_style(style).with_message(task),
            None => ProgressBar::hidden(),
        };
        Ok(Text {
            file: &self.file,
            decoder: Some(Decoder::new(Some(self.encoding))),
            bar: bar.with_finish(ProgressFinish::AndClear),
            piece: Vec::new(),
            at: 0,
            failure: None,
            line: 1,
            previous: 0,
        })
    }
}

/// A pipe can be read only once.
fn spool(mut input: impl Read) -> Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut input, &mut file)?;
    Ok(file)
}

fn unmarked_encoding(mut file: &File) -> Result<Encoding> {
    let (mut piece, mut has_utf8) = (Vec::new(), false);
    file.rewind()?;
    loop {
        let is_last = file.take(PIECE_BYTES as u64).read_to_end(&mut piece)? == 0;
        let (valid, is_broken) = match std::str::from_utf8(&piece) {
            Ok(_) => (piece.len(), false),
            Err(error) => (error.valid_up_to(), is_last || error.error_len().is_some()),
        };
        has_utf8 |= !piece[..valid].is_ascii();
        piece.drain(..valid);
        if is_broken && !has_utf8 {
            file.take(PIECE_BYTES as u64).read_to_end(&mut piece)?;
            return legacy_encoding(&piece);
        } else if is_broken || is_last {
            // Damage is reported with its line, when that is read.
            return Ok(Encoding::UTF8);
        }
    }
}

/// Western languages have an accent here and there. Other scripts have whole words outside ASCII.
fn legacy_encoding(sample: &[u8]) -> Result<Encoding> {
    let runs = || sample.split(u8::is_ascii).filter(|run| !run.is_empty());
    let is_foreign = |run: &&[u8]| run.len() > 2 || run.iter().any(|byte| UNLIKELY_BYTES.contains(byte));
    if runs().filter(|run| std::str::from_utf8(run).is_ok()).count() * 2 > runs().count() {
        Ok(Encoding::UTF8)
    } else if runs().filter(is_foreign).count() * 5 > runs().count() {
        Err(unreadable("the file is not UTF-8, and its encoding cannot be told from its bytes")
            .with_hint("Name it with --encoding: such as WIN1252, WIN1250, WIN1251, MACROMAN, SJIS, GBK or UHC."))
    } else {
        Ok(Encoding::WIN1252)
    }
}

/// Bytes that are UTF-8 unless the file is damaged, which [`Text::string`] finds out.
pub struct Text<'a> {
    file: &'a File,
    /// Absent at the end.
    decoder: Option<Decoder>,
    bar: ProgressBar,
    piece: Vec<u8>,
    at: usize,
    /// What comes after `piece`.
    failure: Option<Error>,
    /// That of the next byte. A line ends with CR, LF or both.
    pub line: u64,
    previous: u8,
}

impl Text<'_> {
    #[inline]
    pub fn peek(&mut self) -> Result<Option<u8>> {
        if self.at == self.piece.len() {
            self.refill()?;
        }
        Ok(self.piece.get(self.at).copied())
    }

    #[inline]
    pub fn take(&mut self) -> Result<Option<u8>> {
        let Some(byte) = self.peek()? else { return Ok(None) };
        self.at += 1;
        self.line += u64::from(byte == b'\r' || (byte == b'\n' && self.previous != b'\r'));
        self.previous = byte;
        Ok(Some(byte))
    }

    #[inline]
    pub fn take_if(&mut self, is_wanted: impl Fn(u8) -> bool) -> Result<Option<u8>> {
        if self.peek()?.is_some_and(is_wanted) { self.take() } else { Ok(None) }
    }

    /// Moves bytes to `out` up to `stop`, a line ending or the end. Gives up soon after `out` has passed `limit`.
    pub fn take_until(&mut self, stop: Option<u8>, out: &mut Vec<u8>, limit: usize) -> Result<()> {
        while out.len() <= limit && self.peek()?.is_some_and(|byte| Some(byte) != stop && !is_line_end(byte)) {
            let rest = &self.piece[self.at..];
            let length = memchr::memchr3(b'\n', b'\r', stop.unwrap_or(b'\n'), rest).unwrap_or(rest.len());
            out.extend_from_slice(&rest[..length]);
            (self.at, self.previous) = (self.at + length, rest[length - 1]);
        }
        Ok(())
    }

    pub fn skip_line(&mut self) -> Result<()> {
        while self.take_if(|byte| !is_line_end(byte))?.is_some() {}
        self.end_line()
    }

    pub fn end_line(&mut self) -> Result<()> {
        self.take_if(|byte| byte == b'\r')?;
        self.take_if(|byte| byte == b'\n').map(drop)
    }

    /// `bytes` are from the row that starts on `line`.
    pub fn string(bytes: &[u8], line: u64) -> Result<&str> {
        std::str::from_utf8(bytes).map_err(|_| {
            unreadable(format!("line {line}: {} is not UTF-8", super::shown(&String::from_utf8_lossy(bytes))))
                .with_hint("Name the file's encoding with --encoding; if it has several, save it again in one.")
        })
    }

    #[cold]
    fn refill(&mut self) -> Result<()> {
        let mut bytes = Vec::new();
        self.piece.clear();
        self.at = 0;
        while self.piece.is_empty() {
            if let Some(failure) = &self.failure {
                return Err(unreadable(format!("line {}: {failure}", self.line))
                    .with_hint("Name the file's encoding with --encoding."));
            }
            let Some(decoder) = &mut self.decoder else { break };
            bytes.clear();
            let length = self.file.take(PIECE_BYTES as u64).read_to_end(&mut bytes)?;
            self.bar.inc(length as u64);
            let mut keep = |utf8: &[u8]| {
                self.piece.extend_from_slice(utf8);
                Ok(())
            };
            self.failure = decoder.decode(&bytes, length == 0, &mut keep).err();
            self.decoder.take_if(|_| length == 0);
        }
        Ok(())
    }
}

pub fn is_line_end(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}
