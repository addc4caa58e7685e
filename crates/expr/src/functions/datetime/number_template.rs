//! Writes a number by a template, in which each `9` or `0` is a place for one digit.

use freshet_value::{Arena, Error, Numeric, Result, SqlState};

use super::template::{Case, ordinal_suffix, take_literal};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    /// A digit that may be left blank.
    Nine,
    /// A digit that always shows, as do all between it and the point.
    Zero,
    Point,
    Group,
    /// `S`: a sign next to the digits.
    Anchored,
    /// `PR`: angle brackets around a negative number.
    Brackets,
    /// What shows at this very place for a positive and for a negative number.
    Fixed([char; 2]),
    /// `V`: the places after it multiply the number.
    Shift,
    Ordinal(Case),
    /// `FM`: no padding.
    Unpadded,
    Literal(char),
}

#[rustfmt::skip]
const KEYWORDS: &[(&str, Mark)] = &[
    ("9", Mark::Nine), ("0", Mark::Zero), (".", Mark::Point), ("D", Mark::Point), (",", Mark::Group), ("G", Mark::Group),
    ("SG", Mark::Fixed(['+', '-'])), ("MI", Mark::Fixed([' ', '-'])), ("PL", Mark::Fixed(['+', ' '])),
    ("S", Mark::Anchored), ("PR", Mark::Brackets), ("V", Mark::Shift), ("FM", Mark::Unpadded),
    // The C locale has no currency symbol.
    ("L", Mark::Literal(' ')),
];

impl Mark {
    fn is_digit(&self) -> bool {
        matches!(self, Self::Nine | Self::Zero)
    }
}

fn parse(mut rest: &str) -> Result<Vec<Mark>> {
    let mut marks = Vec::new();
    while !rest.is_empty() {
        let mut take = |keyword| Case::take(&mut rest, keyword, false);
        if let Some(keyword) = ["EEEE", "RN"].into_iter().find(|keyword| take(keyword).is_some()) {
            return Err(Error::unsupported(format_args!("the formatting field \"{keyword}\"")));
        }
        match take("TH").map(Mark::Ordinal).or_else(|| KEYWORDS.iter().find_map(|&(keyword, mark)| take(keyword).and(Some(mark)))) {
            Some(mark) => marks.push(mark),
            None => take_literal(&mut rest, |character| marks.push(Mark::Literal(character))),
        }
    }
    match marks.iter().filter(|mark| matches!(mark, Mark::Point | Mark::Shift)).count() {
        0 | 1 => Ok(marks),
        _ => Err(Error::new(SqlState::SYNTAX_ERROR, "multiple decimal points")),
    }
}

pub(super) fn write<'a>(mut number: Numeric<'a>, template: &str, arena: &'a Arena) -> Result<String> {
    let marks = parse(template)?;
    let places_after = |start: Mark| marks.iter().skip_while(|&&mark| mark != start).filter(|mark| mark.is_digit()).count();
    let scale = places_after(Mark::Point);
    number = number.mul(Numeric::parse(&format!("1e{}", places_after(Mark::Shift)), arena)?, arena)?;
    number = number.round(i32::try_from(scale).unwrap_or(i32::MAX), arena)?;

    let unpadded = marks.contains(&Mark::Unpadded);
    let mut digits = place_digits(number, &marks, scale, unpadded).into_iter();
    let (sign_before, sign_after) = signs(&marks, number.is_negative());
    let last_place = marks.iter().rposition(|mark| mark.is_digit() || *mark == Mark::Point);
    let (mut out, mut begun) = (String::new(), false);
    let mut push = |character: char, is_padding: bool| out.extend((!(unpadded && is_padding)).then_some(character));
    for (index, mark) in marks.iter().enumerate() {
        match *mark {
            Mark::Nine | Mark::Zero | Mark::Point => {
                let shown = if mark.is_digit() { digits.next().unwrap_or('0') } else { '.' };
                if shown != ' ' && !std::mem::replace(&mut begun, true) {
                    sign_before.into_iter().for_each(|sign| push(sign, sign == ' '));
                }
                push(shown, shown == ' ');
                sign_after.filter(|_| last_place == Some(index)).into_iter().for_each(|sign| push(sign, sign == ' '));
            }
            Mark::Group => push(if begun { ',' } else { ' ' }, !begun),
            Mark::Fixed(signs) => {
                let sign = signs[usize::from(number.is_negative())];
                push(sign, sign == ' ');
            }
            Mark::Ordinal(case) if scale == 0 && !number.is_negative() => {
                case.apply(ordinal_suffix(&number.to_string())).chars().for_each(|letter| push(letter, false));
            }
            Mark::Literal(character) => push(character, false),
            _ => {}
        }
    }
    Ok(out)
}

/// What shows in each place: a digit, a space, or `#` if the number does not fit.
fn place_digits(number: Numeric, marks: &[Mark], scale: usize, unpadded: bool) -> Vec<char> {
    let places: Vec<_> = marks.iter().copied().filter(Mark::is_digit).collect();
    let width = places.len() - scale;
    let text = number.abs().to_string();
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let mut fraction = fraction.to_owned();
    if unpadded {
        let kept = places[width..].iter().rposition(|&place| place == Mark::Zero).map_or(0, |last| last + 1);
        fraction.truncate(fraction.trim_end_matches('0').len().max(kept));
    }
    // A lone zero before the point shows only if no digit follows.
    let whole = if whole == "0" && (!fraction.is_empty() || width == 0) { "" } else { whole };
    let Some(spare) = width.checked_sub(whole.len()).filter(|_| number.is_finite() || number.is_nan()) else {
        return vec!['#'; places.len()];
    };
    let blanks = places[..spare].iter().take_while(|&&place| place == Mark::Nine).count();
    let padding = (0..spare).map(|index| if index < blanks { ' ' } else { '0' });
    padding.chain(whole.chars()).chain(fraction.chars()).chain(std::iter::repeat(' ')).take(places.len()).collect()
}

/// The signs that go right before and right after the digits.
fn signs(marks: &[Mark], negative: bool) -> (Option<char>, Option<char>) {
    let either = |signs: [char; 2]| Some(signs[usize::from(negative)]);
    match marks.iter().position(|&mark| mark == Mark::Anchored) {
        Some(index) if marks[index..].iter().any(Mark::is_digit) => (either(['+', '-']), None),
        Some(_) => (None, either(['+', '-'])),
        None if marks.contains(&Mark::Brackets) => (either([' ', '<']), either([' ', '>'])),
        None if marks.iter().any(|mark| matches!(mark, Mark::Fixed([_, '-']))) => (None, None),
        None => (either([' ', '-']), None),
    }
}
