//! `inet` and `cidr`. A value is a record that sorts as addresses do: family, network, length of the mask, address.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr};

use crate::text::invalid_syntax;
use crate::{Arena, Array, Datum, Error, Result, SqlState, Type};

/// An address, and how many of its first bits name its network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Network {
    pub is_v6: bool,
    pub address: u128,
    pub bits: u32,
}

impl Network {
    pub fn of(value: Datum) -> Self {
        let mut fields = value.as_array().unwrap_or_default().iter().skip(2);
        let bits = fields.next().and_then(Datum::as_int).unwrap_or(0) as u32;
        match fields.next().unwrap_or_default() {
            Datum::Uuid(bytes) => Self { is_v6: true, address: u128::from_be_bytes(bytes), bits },
            other => Self { is_v6: false, address: other.as_int().unwrap_or(0) as u128, bits },
        }
    }

    pub fn pack(self, arena: &Arena) -> Datum<'_> {
        let address = |it: u128| if self.is_v6 { Datum::Uuid(it.to_be_bytes()) } else { Datum::Int(it as i64) };
        let fields =
            [self.is_v6.into(), address(self.masked().address), Datum::Int(self.bits.into()), address(self.address)];
        Datum::Record(Array::new(fields, arena))
    }

    /// The number of bits in an address of its family.
    pub fn width(self) -> u32 {
        if self.is_v6 { 128 } else { 32 }
    }

    /// The greatest address of its family.
    pub fn all_ones(self) -> u128 {
        u128::MAX >> (128 - self.width())
    }

    pub fn host_mask(self) -> u128 {
        self.all_ones().checked_shr(self.bits).unwrap_or(0)
    }

    /// Without the host's bits.
    pub fn masked(self) -> Self {
        Self { address: self.address & !self.host_mask(), ..self }
    }

    /// The address alone, as text.
    pub fn host(self) -> String {
        let last_four = Ipv4Addr::from(self.address as u32);
        match self.address {
            _ if !self.is_v6 => last_four.to_string(),
            0x1_0000..=0xffff_ffff => format!("::{last_four}"),
            address => Ipv6Addr::from(address).to_string(),
        }
    }

    /// As a client is shown it. An `inet` that is one host has no mask.
    pub fn shown(self, ty: &Type) -> String {
        if *ty == Type::Inet && self.bits == self.width() { self.host() } else { self.to_string() }
    }

    pub(crate) fn parse(text: &str, ty: &Type) -> Result<Self> {
        let network = Self::read(text, *ty == Type::Cidr).ok_or_else(|| invalid_syntax(ty, text))?;
        if *ty == Type::Cidr && network != network.masked() {
            return Err(Error::new(SqlState::INVALID_TEXT_REPRESENTATION, format!("invalid cidr value: \"{text}\""))
                .with_detail("Value has bits set to right of mask."));
        }
        Ok(network)
    }

    fn read(text: &str, is_cidr: bool) -> Option<Self> {
        let number = |digits: &str| digits.parse::<u8>().ok().filter(|_| !digits.starts_with('+')).map(u32::from);
        let (address, bits) = match text.split_once('/') {
            Some((address, bits)) => (address, Some(number(bits)?)),
            None => (text, None),
        };
        if address.contains(':') {
            let (address, bits) = (address.parse::<Ipv6Addr>().ok()?.into(), bits.unwrap_or(128));
            return (bits <= 128).then_some(Self { is_v6: true, address, bits });
        }
        let octets = address.split('.').take(5).map(number).collect::<Option<Vec<_>>>()?;
        let written = 8 * octets.len() as u32;
        let bits = match bits {
            _ if written > 32 => return None,
            Some(bits) if is_cidr || bits < written + 8 => bits,
            None if is_cidr => classful_bits(octets[0], written),
            None if written == 32 => 32,
            _ => return None,
        };
        let address = octets.iter().fold(0, |address, octet| address << 8 | u128::from(*octet)) << (32 - written);
        (bits <= 32).then_some(Self { is_v6: false, address, bits })
    }

    pub(crate) fn decode(bytes: &[u8], ty: &Type) -> Option<Self> {
        let (is_v6, bits, address) = match bytes {
            [FAMILY_V4, bits @ ..=32, _, 4, address @ ..] if address.len() == 4 => (false, bits, address),
            [FAMILY_V6, bits @ ..=128, _, 16, address @ ..] if address.len() == 16 => (true, bits, address),
            _ => return None,
        };
        let address = address.iter().fold(0, |address, byte| address << 8 | u128::from(*byte));
        Some(Self { is_v6, address, bits: (*bits).into() }).filter(|it| *ty == Type::Inet || *it == it.masked())
    }

    pub(crate) fn encode(self, ty: &Type, out: &mut Vec<u8>) {
        let (family, length) = if self.is_v6 { (FAMILY_V6, 16) } else { (FAMILY_V4, 4) };
        out.extend([family, self.bits as u8, (*ty == Type::Cidr).into(), length]);
        out.extend_from_slice(&self.address.to_be_bytes()[16 - usize::from(length)..]);
    }
}

const FAMILY_V4: u8 = 2;
const FAMILY_V6: u8 = 3;

/// The mask of a `cidr` that states none: that of its class, or else as much as was written.
fn classful_bits(first_octet: u32, written: u32) -> u32 {
    match first_octet {
        224 if written == 8 => 4,
        128..192 => written.max(16),
        192..224 => written.max(24),
        240.. => 32,
        _ => written,
    }
}

/// With its mask, as a cast to `text` gives it.
impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.host(), self.bits)
    }
}
