//! Numerics from and to text, integers, floats and PostgreSQL's binary form.

use std::fmt;

use super::arithmetic::Rounding;
use super::{MAX_INTEGER_DIGITS, MAX_SCALE, Numeric, Repr, overflow};
use crate::text::{invalid_syntax, trim};
use crate::{Arena, Error, Result, SqlState};

// The sign field of the binary form.
const POSITIVE: u16 = 0x0000;
const NEGATIVE: u16 = 0x4000;
const NAN: u16 = 0xc000;
const INFINITY: u16 = 0xd000;
const NEG_INFINITY: u16 = 0xf000;
/// Means nothing, but is what PostgreSQL sends.
const INFINITY_SCALE: u16 = 32;

impl From<i64> for Numeric<'_> {
    #[inline]
    fn from(value: i64) -> Self {
        Self::new(value, 0)
    }
}

impl From<i128> for Numeric<'_> {
    #[inline]
    fn from(value: i128) -> Self {
        Self::small(value, 0)
    }
}

impl<'a> Numeric<'a> {
    #[inline]
    pub fn parse(text: &str, arena: &'a Arena) -> Result<Self> {
        Self::parse_plain(text.as_bytes()).map_or_else(|| Self::parse_any(text, arena), Ok)
    }

    /// Reads up to 18 digits, with perhaps a minus sign and a point.
    #[inline]
    fn parse_plain(text: &[u8]) -> Option<Self> {
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        if unsigned.len() > 18 || !unsigned.first()?.is_ascii_digit() {
            return None;
        }
        let (mut magnitude, mut scale) = (0, None);
        for (index, &byte) in unsigned.iter().enumerate() {
            match byte {
                b'0'..=b'9' => magnitude = magnitude * 10 + i64::from(byte - b'0'),
                b'.' if scale.is_none() => scale = Some((unsigned.len() - index - 1) as u8),
                _ => return None,
            }
        }
        Some(Self::new(if unsigned.len() < text.len() { -magnitude } else { magnitude }, scale.unwrap_or(0)))
    }

    fn parse_any(text: &str, arena: &'a Arena) -> Result<Self> {
        let trimmed = trim(text);
        let negative = trimmed.starts_with('-');
        let unsigned = trimmed.strip_prefix(['+', '-']).unwrap_or(trimmed);
        if trimmed.eq_ignore_ascii_case("nan") {
            return Ok(Self::NAN);
        } else if unsigned.eq_ignore_ascii_case("infinity") || unsigned.eq_ignore_ascii_case("inf") {
            return Ok(Self(Repr::Infinity { negative }));
        }
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let mut digits = [whole.as_bytes(), fraction.as_bytes()].concat();
        let is_number = |digits: &[u8]| !digits.is_empty() && digits.iter().all(u8::is_ascii_digit);
        if !is_number(&digits) || !is_number(exponent.strip_prefix(['+', '-']).unwrap_or(exponent).as_bytes()) {
            return Err(invalid_syntax("numeric", text));
        }
        let scale = fraction.len() as i64 - i64::from(exponent.parse::<i32>().map_err(|_| overflow())?);
        // Any more zeros than this overflow just the same.
        digits.resize(digits.len() + (-scale).clamp(0, MAX_INTEGER_DIGITS) as usize, b'0');
        Self::from_digits(negative, &digits, u16::try_from(scale.max(0)).map_err(|_| overflow())?, arena)
    }

    /// Rounded to a whole number, if that has at most 128 bits.
    pub fn to_i128(self, arena: &'a Arena) -> Option<i128> {
        if let Repr::Small { coefficient, .. } = self.round(0, arena).ok()?.0 { Some(coefficient.get()) } else { None }
    }

    /// With 15 significant digits, as a cast from `float8`.
    pub fn from_f64(value: f64, arena: &'a Arena) -> Self {
        Self::from_float_text(&format!("{value:.14e}"), arena)
    }

    /// With 6 significant digits, as a cast from `float4`.
    pub fn from_f32(value: f32, arena: &'a Arena) -> Self {
        Self::from_float_text(&format!("{value:.5e}"), arena)
    }

    fn from_float_text(text: &str, arena: &'a Arena) -> Self {
        Self::parse_any(text, arena).expect("every float is within the range of numeric").trim_scale()
    }

    pub fn to_f64(self) -> Result<f64> {
        // Where both integers are exact as floats, one division rounds correctly.
        match self.as_small() {
            Some((coefficient, scale @ 0..=18)) if coefficient.abs() < 1 << f64::MANTISSA_DIGITS => {
                Ok(coefficient as i64 as f64 / 10_i64.pow(scale.into()) as f64)
            }
            _ => crate::text::parse_float8(&self.to_string()),
        }
    }

    pub fn to_f32(self) -> Result<f32> {
        crate::text::parse_float4(&self.to_string())
    }

    /// Rounded half away from zero; `None` if it does not fit, or is not finite.
    pub fn to_i64(self) -> Option<i64> {
        let arena = Arena::new();
        let (coefficient, _) = Numeric::rescale(self, 0, Rounding::HalfAwayFromZero, &arena).ok()?.as_small()?;
        coefficient.try_into().ok()
    }

    /// Appends the text form.
    pub(crate) fn write(self, out: &mut Vec<u8>) {
        if self.is_negative() {
            out.push(b'-');
        }
        let scale = usize::from(self.scale());
        match self.0 {
            Repr::NaN => out.extend_from_slice(b"NaN"),
            Repr::Infinity { .. } => out.extend_from_slice(b"Infinity"),
            _ => self.with_digits(|digits| {
                let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
                out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
                if scale > 0 {
                    out.push(b'.');
                    out.resize(out.len() + scale - fraction.len(), b'0');
                    out.extend_from_slice(fraction);
                }
            }),
        }
    }

    /// Appends the binary form: a count of digits in base 10,000, the weight of the first, sign, scale, and the digits.
    pub(crate) fn encode(self, out: &mut Vec<u8>) {
        let sign = match self.0 {
            Repr::NaN => NAN,
            Repr::Infinity { negative } => [INFINITY, NEG_INFINITY][usize::from(negative)],
            _ => [POSITIVE, NEGATIVE][usize::from(self.is_negative())],
        };
        let scale = if matches!(self.0, Repr::Infinity { .. }) { INFINITY_SCALE } else { self.scale() };
        self.with_significand(|digits, exponent| {
            let leading_zeros = if digits.is_empty() { 0 } else { 3 - exponent.rem_euclid(4) as usize };
            let count = (leading_zeros + digits.len()).div_ceil(4);
            let mut padded = std::iter::repeat_n(&b'0', leading_zeros).chain(digits).chain(b"000");
            let groups = (0..count)
                .map(|_| padded.by_ref().take(4).fold(0, |group, digit| group * 10 + u16::from(digit - b'0')));
            let header = [count as u16, exponent.div_euclid(4) as u16, sign, scale];
            out.extend(header.into_iter().chain(groups).flat_map(u16::to_be_bytes));
        });
    }

    pub(crate) fn decode(bytes: &[u8], arena: &'a Arena) -> Result<Self> {
        let invalid = |part: &str| {
            Error::new(SqlState::INVALID_BINARY_REPRESENTATION, format!("invalid {part} in external \"numeric\" value"))
        };
        let (words, odd_byte) = bytes.as_chunks();
        let (header, groups) = words.split_first_chunk::<4>().ok_or_else(|| invalid("length"))?;
        let [count, weight, sign, scale] = header.map(u16::from_be_bytes);
        match sign {
            _ if groups.len() != usize::from(count) || !odd_byte.is_empty() => return Err(invalid("length")),
            NAN => return Ok(Self::NAN),
            INFINITY | NEG_INFINITY => return Ok(Self(Repr::Infinity { negative: sign == NEG_INFINITY })),
            _ if scale > MAX_SCALE => return Err(invalid("scale")),
            POSITIVE | NEGATIVE => {}
            _ => return Err(invalid("sign")),
        }
        let mut digits = Vec::with_capacity(4 * groups.len());
        for group in groups.iter().copied().map(u16::from_be_bytes) {
            if group > 9999 {
                return Err(invalid("digit"));
            }
            digits.extend([1000, 100, 10, 1].map(|place| b'0' + (group / place % 10) as u8));
        }
        digits.resize((4 * (i32::from(weight as i16) + 1) + i32::from(scale)).max(0) as usize, b'0');
        Self::from_digits(sign == NEGATIVE, &digits, scale, arena)
    }
}

impl fmt::Display for Numeric<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

impl fmt::Debug for Numeric<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
