//! Avro's binary encoding of numbers, bytes and blocks.

use freshet_value::{Error, Result};

use crate::malformed;

/// What is left of a message.
pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    #[inline]
    pub fn long(&mut self) -> Result<i64> {
        let mut zigzag = 0;
        for (index, byte) in self.0.iter().enumerate().take(10) {
            zigzag |= u64::from(byte & 0x7f) << (7 * index);
            if *byte < 0x80 && (index < 9 || *byte < 2) {
                self.0 = &self.0[index + 1..];
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        Err(if self.0.len() < 10 { ended() } else { invalid("a number is too long") })
    }

    #[inline]
    pub fn int(&mut self) -> Result<i64> {
        let value = self.long()?;
        if i32::try_from(value).is_ok() { Ok(value) } else { Err(invalid("an int is out of range")) }
    }

    #[inline]
    pub fn fixed(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(ended)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (taken, rest) = self.0.split_first_chunk().ok_or_else(ended)?;
        self.0 = rest;
        Ok(*taken)
    }

    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = usize::try_from(self.long()?).map_err(|_| invalid("a length is negative"))?;
        self.fixed(length)
    }

    /// A union's branch, or an enum's symbol.
    #[inline]
    pub fn choice<'c, T>(&mut self, choices: &'c [T]) -> Result<&'c T> {
        let chosen = usize::try_from(self.long()?).ok().and_then(|index| choices.get(index));
        chosen.ok_or_else(|| invalid("a union or an enum has no such member"))
    }

    /// How many items the next block of an array or a map has. The last has none.
    #[inline]
    pub fn block(&mut self) -> Result<usize> {
        let count = self.long()?;
        if count < 0 {
            // The block's size in bytes.
            self.long()?;
        }
        Ok(count.unsigned_abs() as usize)
    }
}

pub fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

pub fn write_long(value: i64, out: &mut Vec<u8>) {
    let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

#[cold]
fn ended() -> Error {
    invalid("the message ends too soon")
}

#[cold]
pub fn invalid(why: &str) -> Error {
    malformed(format!("invalid Avro: {why}"))
}
