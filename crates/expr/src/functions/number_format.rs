//! `to_char` and `to_number`: a template is a row of digit positions, with signs and other text among them.

use freshet_value::{Datum, Error, Numeric, Result, SqlState, Type};

use crate::call::Call;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    /// `0` shows a zero that `9` would leave out.
    Digit {
        forced: bool,
    },
    Point,
    Comma,
    /// `S`: a sign that stays next to the digits.
    Sign,
    /// A sign in a fixed place, as it is shown for a positive number and for a negative one.
    FixedSign([&'static str; 2]),
    /// `PR`: angle brackets around a negative number.
    Brackets,
    /// `FM`: no padding.
    Compact,
    /// `L`: the C locale has no currency symbol, and shows a space.
    Currency,
    Literal(char),
}

const PLUS_ONLY: Part = Part::FixedSign(["+", " "]);

const KEYWORDS: &[(&str, Option<Part>)] = &[
    ("9", Some(Part::Digit { forced: false })),
    ("0", Some(Part::Digit { forced: true })),
    (".", Some(Part::Point)),
    ("D", Some(Part::Point)),
    (",", Some(Part::Comma)),
    ("G", Some(Part::Comma)),
    ("FM", Some(Part::Compact)),
    ("MI", Some(Part::FixedSign([" ", "-"]))),
    ("PL", Some(PLUS_ONLY)),
    ("SG", Some(Part::FixedSign(["+", "-"]))),
    ("S", Some(Part::Sign)),
    ("PR", Some(Part::Brackets)),
    ("L", Some(Part::Currency)),
    ("EEEE", None),
    ("RN", None),
    ("TH", None),
    ("V", None),
    ("B", None),
    ("C", None),
];

fn parse(mut template: &str) -> Result<Vec<Part>> {
    let (mut parts, mut quoted) = (Vec::new(), false);
    while let Some(first) = template.chars().next() {
        let begins =
            |keyword: &str| template.get(..keyword.len()).is_some_and(|start| start.eq_ignore_ascii_case(keyword));
        let mut length = first.len_utf8();
        match KEYWORDS.iter().find(|(keyword, _)| !quoted && begins(keyword)) {
            Some((keyword, part)) => {
                parts.push(part.ok_or_else(|| Error::unsupported(format_args!("\"{keyword}\" in a number's format")))?);
                length = keyword.len();
            }
            None if template.starts_with("\\\"") => {
                parts.push(Part::Literal('"'));
                length = 2;
            }
            None if first == '"' => quoted = !quoted,
            None => parts.push(Part::Literal(first)),
        }
        template = &template[length..];
    }
    if parts.iter().filter(|part| **part == Part::Point).count() > 1 {
        return Err(Error::new(SqlState::SYNTAX_ERROR, "multiple decimal points"));
    }
    Ok(parts)
}

/// What a number shows in each digit position.
struct Digits {
    negative: bool,
    /// With spaces for the leading zeros that are left out.
    whole: Vec<u8>,
    /// Without the trailing zeros that are left out.
    fraction: Vec<u8>,
}

impl Digits {
    fn new(number: Numeric, parts: &[Part], call: &Call) -> Result<Self> {
        let positions = |parts: &[Part]| -> Vec<bool> {
            parts
                .iter()
                .filter_map(|part| if let Part::Digit { forced } = part { Some(*forced) } else { None })
                .collect()
        };
        let (before, after) = parts.split_at(parts.iter().position(|part| *part == Part::Point).unwrap_or(parts.len()));
        let (before, after, compact) = (positions(before), positions(after), parts.contains(&Part::Compact));
        let rounded = number.round(after.len().try_into().unwrap_or(i32::MAX), call.arena)?;
        let (negative, text) = (rounded.is_negative(), rounded.abs().to_string());
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));

        let mut fraction = fraction.as_bytes().to_vec();
        while compact && fraction.len() <= after.len() && fraction.last() == Some(&b'0') && !after[fraction.len() - 1] {
            fraction.pop();
        }
        let whole = if whole == "0" && !fraction.is_empty() && !before.is_empty() { "" } else { whole };
        let Some(spare) = before.len().checked_sub(whole.len()).filter(|_| number.is_finite() || number.is_nan())
        else {
            return Ok(Self { negative, whole: vec![b'#'; before.len()], fraction: vec![b'#'; after.len()] });
        };
        let first_forced = before.iter().position(|forced| *forced).unwrap_or(spare);
        let padding = (0..spare).map(|index| if index < first_forced { b' ' } else { b'0' });
        Ok(Self { negative, whole: padding.chain(whole.bytes()).collect(), fraction })
    }
}

pub(super) fn to_char<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let number = match call.arguments[0] {
        Datum::Float(number) if *call.ty(0) == Type::Float4 => Numeric::from_f32(number as f32, call.arena),
        Datum::Float(number) => Numeric::from_f64(number, call.arena),
        Datum::Int(number) => number.into(),
        _ => call.numeric(0),
    };
    let mut parts = parse(call.text(1))?;
    let point = parts.iter().position(|part| *part == Part::Point).unwrap_or(parts.len());
    if number.is_nan() && parts[..point].iter().filter(|part| matches!(part, Part::Digit { .. })).count() >= "NaN".len()
    {
        parts.truncate(point);
    }
    let Digits { negative, whole, fraction } = Digits::new(number, &parts, call)?;
    let blank = if parts.contains(&Part::Compact) { "" } else { " " };
    let signed =
        |signs: [&'static str; 2]| Some(signs[usize::from(negative)]).filter(|sign| *sign != " ").unwrap_or(blank);

    let is_numeral = |part: &Part| matches!(part, Part::Digit { .. } | Part::Point);
    let last_numeral = parts.iter().rposition(is_numeral);
    let [leading, trailing] = match parts.iter().position(|part| *part == Part::Sign) {
        Some(sign) if Some(sign) < last_numeral => [["+", "-"], ["", ""]],
        Some(_) => [["", ""], ["+", "-"]],
        None if parts.contains(&Part::Brackets) => [[" ", "<"], [" ", ">"]],
        None if parts.iter().any(|part| matches!(part, Part::FixedSign(_)) && *part != PLUS_ONLY) => [["", ""]; 2],
        None => [[" ", "-"], ["", ""]],
    };

    let (mut out, mut begun) = (String::new(), false);
    let mut digits = whole.into_iter().chain(fraction).map(char::from);
    for (index, part) in parts.iter().enumerate() {
        let numeral = match part {
            Part::Digit { .. } => digits.next().filter(|digit| *digit != ' '),
            Part::Point => Some('.'),
            Part::Comma => begun.then_some(','),
            Part::FixedSign(signs) => {
                out.push_str(signed(*signs));
                continue;
            }
            Part::Literal(character) => {
                out.push(*character);
                continue;
            }
            Part::Currency => {
                out.push(' ');
                continue;
            }
            Part::Sign | Part::Brackets | Part::Compact => continue,
        };
        if numeral.is_some() && !std::mem::replace(&mut begun, true) {
            out.push_str(signed(leading));
        }
        match numeral {
            Some(numeral) => out.push(numeral),
            None => out.push_str(blank),
        }
        if Some(index) == last_numeral {
            out.push_str(signed(trailing));
        }
    }
    call.string(&out)
}

/// Reads a number leniently: each part of the template takes at most one character, whatever that is.
pub(super) fn to_number<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let parts = parse(call.text(1))?;
    if parts.is_empty() {
        return Ok(Datum::Null);
    }
    let decimals = parts.iter().skip_while(|part| **part != Part::Point).filter(|it| matches!(it, Part::Digit { .. }));
    let (mut decimals_left, mut has_point) = (decimals.count(), false);
    let is_sign = |next: &char| matches!(next, '-' | '+') || *next == '<' && parts.contains(&Part::Brackets);
    let (mut input, mut sign, mut digits) = (call.text(0).chars().peekable(), None, String::new());
    for part in &parts {
        match part {
            Part::Digit { .. } | Part::Point => {
                input.next_if_eq(&' ');
                sign = sign.or_else(|| input.next_if(|next| digits.is_empty() && is_sign(next)));
                match input.next() {
                    Some(digit @ '0'..='9') if !has_point || decimals_left > 0 => {
                        decimals_left -= usize::from(has_point);
                        digits.push(digit);
                    }
                    Some('.') if !has_point && parts.contains(&Part::Point) => {
                        has_point = true;
                        digits.push('.');
                    }
                    Some('-') if parts.iter().any(|part| matches!(part, Part::FixedSign(_))) => sign = Some('-'),
                    _ => {}
                }
                sign = sign.or_else(|| input.next_if(|next| parts.contains(&Part::Sign) && is_sign(next)));
            }
            Part::Comma => drop(input.next_if_eq(&',')),
            Part::FixedSign(_) => sign = input.next_if(|next| is_sign(next) || *next == ' ').filter(is_sign).or(sign),
            Part::Currency => drop(input.next_if(|next| !next.is_ascii_digit() && !".,+-".contains(*next))),
            Part::Literal(_) => drop(input.next()),
            Part::Sign | Part::Brackets | Part::Compact => {}
        }
    }
    digits.insert(0, if matches!(sign, Some('-' | '<')) { '-' } else { ' ' });
    Ok(Datum::Numeric(Numeric::parse(&digits, call.arena)?))
}
