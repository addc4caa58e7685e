//! Functions of `inet` and `cidr`.

use freshet_value::{Datum, Network, Result, Type};

use crate::call::{Call, invalid_parameter, ok, out_of_range};
use crate::definition::Pattern::{self, *};
use crate::definition::{Definition, ScalarBody, function};

pub(super) const INET: Pattern = Of(&Type::Inet);
const CIDR: Pattern = Of(&Type::Cidr);

const fn test(name: &'static str, doc: &'static str, body: ScalarBody) -> Definition {
    function(name, &[INET, INET], Bool, doc, body).infallible()
}

const fn part(name: &'static str, result: Pattern, doc: &'static str, body: ScalarBody) -> Definition {
    function(name, &[INET], result, doc, body).infallible()
}

#[rustfmt::skip]
pub(super) static FUNCTIONS: &[Definition] = &[
    test("<<", "Whether the first is in the second's network, and smaller.", |call| overlap(call, |a, b| a > b)),
    test("<<=", "Whether it is in it, or the same.", |call| overlap(call, |a, b| a >= b)),
    test(">>", "Whether the first's network has the second, and is larger.", |call| overlap(call, |a, b| a < b)),
    test(">>=", "Whether it has it, or is the same.", |call| overlap(call, |a, b| a <= b)),
    test("&&", "Whether either has the other.", |call| overlap(call, |_, _| true)),
    test("inet_same_family", "Whether both are IPv4, or both IPv6.", |call| ok(net(call, 0).is_v6 == net(call, 1).is_v6)),

    part("~", INET, "Bitwise not.", |call| changed(call, |it| Network { address: it.address ^ it.all_ones(), ..it })),
    function("&", &[INET, INET], INET, "Bitwise and.", |call| bitwise(call, "AND", |a, b| a & b)),
    function("|", &[INET, INET], INET, "Bitwise or.", |call| bitwise(call, "OR", |a, b| a | b)),
    function("+", &[INET, Int8], INET, "A later address.", |call| moved(call, 0, call.int(1).into())),
    function("+", &[Int8, INET], INET, "A later address.", |call| moved(call, 1, call.int(0).into())),
    function("-", &[INET, Int8], INET, "An earlier address.", |call| moved(call, 0, -i128::from(call.int(1)))),
    function("-", &[INET, INET], Int8, "The distance between two addresses.", distance),

    part("host", Text, "The address without its mask.", |call| call.string(&net(call, 0).host())),
    part("abbrev", Text, "As it is shown.", |call| call.string(&net(call, 0).shown(&Type::Inet))),
    function("abbrev", &[CIDR], Text, "Without the zeros after the network.", |call| call.string(&abbreviated(net(call, 0)))),
    part("family", Int4, "4 or 6.", |call| ok(if net(call, 0).is_v6 { 6_i64 } else { 4 })),
    part("masklen", Int4, "The bits in its mask.", |call| ok(i64::from(net(call, 0).bits))),
    part("network", CIDR, "Its network.", |call| changed(call, Network::masked)),
    part("broadcast", INET, "The last address of its network.",
        |call| changed(call, |it| Network { address: it.address | it.host_mask(), ..it })),
    part("netmask", INET, "The mask of its network.",
        |call| changed(call, |it| Network { address: it.all_ones() ^ it.host_mask(), bits: it.width(), ..it })),
    part("hostmask", INET, "The mask of its host.",
        |call| changed(call, |it| Network { address: it.host_mask(), bits: it.width(), ..it })),
    function("set_masklen", &[T, Int4], T, "With a mask of so many bits.", set_masklen).over(&[INET, CIDR]),
    function("inet_merge", &[INET, INET], CIDR, "The smallest network that has both.", merge),
];

fn net(call: &Call, index: usize) -> Network {
    Network::of(call.arguments[index])
}

fn changed<'a>(call: &Call<'a, '_>, change: fn(Network) -> Network) -> Result<Datum<'a>> {
    Ok(change(net(call, 0)).pack(call.arena))
}

/// How many of their first bits agree, within both masks.
fn common_bits(a: Network, b: Network) -> u32 {
    ((a.address ^ b.address).leading_zeros() - (128 - a.width())).min(a.bits).min(b.bits)
}

/// Whether one network has the other, and the lengths of their masks pass `test`.
fn overlap<'a>(call: &Call<'a, '_>, test: fn(u32, u32) -> bool) -> Result<Datum<'a>> {
    let (a, b) = (net(call, 0), net(call, 1));
    ok(a.is_v6 == b.is_v6 && common_bits(a, b) == a.bits.min(b.bits) && test(a.bits, b.bits))
}

fn of_one_family(call: &Call, verb: &str) -> Result<(Network, Network)> {
    let (a, b) = (net(call, 0), net(call, 1));
    if a.is_v6 == b.is_v6 {
        Ok((a, b))
    } else {
        Err(invalid_parameter(format!("cannot {verb} addresses from different families")))
    }
}

fn bitwise<'a>(call: &Call<'a, '_>, verb: &str, operation: fn(u128, u128) -> u128) -> Result<Datum<'a>> {
    let (a, b) = of_one_family(call, verb)?;
    Ok(Network { address: operation(a.address, b.address), bits: a.bits.max(b.bits), ..a }.pack(call.arena))
}

fn moved<'a>(call: &Call<'a, '_>, index: usize, distance: i128) -> Result<Datum<'a>> {
    let start = net(call, index);
    let address = start.address.checked_add_signed(distance).filter(|address| *address <= start.all_ones());
    Ok(Network { address: address.ok_or_else(|| out_of_range("result is out of range"))?, ..start }.pack(call.arena))
}

fn distance<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let (a, b) = of_one_family(call, "subtract")?;
    ok(i64::try_from(a.address.wrapping_sub(b.address).cast_signed())
        .map_err(|_| out_of_range("result is out of range"))?)
}

fn set_masklen<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let mut network = net(call, 0);
    network.bits = match call.int(1) {
        -1 => network.width(),
        bits if (0..=network.width().into()).contains(&bits) => bits as u32,
        bits => return Err(invalid_parameter(format!("invalid mask length: {bits}"))),
    };
    Ok(if *call.ty(0) == Type::Cidr { network.masked() } else { network }.pack(call.arena))
}

fn merge<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let (a, b) = of_one_family(call, "merge")?;
    Ok(Network { bits: common_bits(a, b), ..a }.masked().pack(call.arena))
}

/// Only the octets or the words that the mask reaches.
fn abbreviated(network: Network) -> String {
    let Network { is_v6, address, bits } = network;
    if !is_v6 {
        let octets = (address as u32).to_be_bytes().map(|octet| octet.to_string());
        return format!("{}/{bits}", octets[..bits.div_ceil(8).max(1) as usize].join("."));
    } else if bits > 120 && (address >> 32 == 0xffff || address >> 32 == 0 && address >> 16 != 0) {
        return network.to_string();
    }
    let words = &std::net::Ipv6Addr::from(address).segments()[..bits.div_ceil(16).max(2) as usize];
    let zeros = |start: &usize| words[*start..].iter().take_while(|word| **word == 0).count();
    let start = (0..words.len()).rev().max_by_key(zeros).unwrap_or(0);
    let written = |words: &[u16]| Vec::from_iter(words.iter().map(|word| format!("{word:x}"))).join(":");
    match zeros(&start) {
        0 => format!("{}/{bits}", written(words)),
        count => format!("{}::{}/{bits}", written(&words[..start]), written(&words[start + count..])),
    }
}
