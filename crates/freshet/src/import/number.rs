//! Numbers as spreadsheets show them: `1.234,50 €`, `(12.5)`, `1 000`, `7%`.

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DecimalMark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

const UNITS: [char; 6] = ['$', '€', '£', '¥', '₹', '%'];
const WORDS: [&str; 5] = ["nan", "inf", "infinity", "-inf", "-infinity"];
/// With a plus sign, so many digits are a telephone number.
const TELEPHONE_DIGITS: usize = 7;

pub struct Number {
    /// As SQL writes it.
    pub text: String,
    pub unit: Option<char>,
    /// It would lose something as a number, as a postal code does its leading zero.
    pub is_code: bool,
}

pub fn read(written: &str, mark: DecimalMark) -> Option<Number> {
    if WORDS.iter().any(|word| written.eq_ignore_ascii_case(word)) {
        return Some(Number { text: written.to_owned(), unit: None, is_code: false });
    } else if written.starts_with(char::is_alphabetic) {
        return None;
    }
    let narrowed = (!written.is_ascii()).then(|| written.chars().map(narrow).collect::<String>());
    let mut rest = narrowed.as_deref().unwrap_or(written);
    let (mut sign, mut unit) = (None, None);
    loop {
        let (first, last) = (rest.chars().next()?, rest.chars().next_back()?);
        rest = if (first, last) == ('(', ')') && sign.replace('-').is_none() {
            &rest[1..rest.len() - 1]
        } else if matches!(first, '-' | '+') && sign.replace(first).is_none() {
            &rest[1..]
        } else if last == '-' && sign.replace(last).is_none() {
            &rest[..rest.len() - 1]
        } else if UNITS.contains(&first) && unit.replace(first).is_none() {
            rest[first.len_utf8()..].trim_start()
        } else if UNITS.contains(&last) && unit.replace(last).is_none() {
            rest[..rest.len() - last.len_utf8()].trim_end()
        } else {
            break;
        };
    }
    let (mantissa, exponent) = rest.split_at(rest.find(['e', 'E']).unwrap_or(rest.len()));
    let (decimal, grouping) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let (whole, fraction) = mantissa.split_once(decimal).map_or((mantissa, None), |(whole, it)| (whole, Some(it)));
    let is_whole = is_digits(whole) || is_grouped(whole, grouping) || (whole.is_empty() && fraction.is_some());
    let is_power = exponent.is_empty() || exponent[1..].parse::<i16>().is_ok_and(|power| power.unsigned_abs() < 400);
    if !is_whole || !fraction.is_none_or(is_digits) || !is_power {
        return None;
    }
    let mut text = String::with_capacity(rest.len() + 1);
    text.extend(sign.filter(|sign| *sign == '-').into_iter().chain(whole.chars().filter(char::is_ascii_digit)));
    let is_telephone = sign == Some('+') && fraction.is_none() && text.len() >= TELEPHONE_DIGITS;
    text.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]).chain([exponent]));
    Some(Number { text, unit, is_code: is_telephone || (whole.len() > 1 && whole.starts_with('0')) })
}

fn narrow(character: char) -> char {
    match character {
        '\u{2212}' => '-',
        '\u{a0}' | '\u{2009}' | '\u{202f}' => ' ',
        '\u{2019}' => '\'',
        // The full-width forms of ASCII.
        '\u{ff01}'..='\u{ff5e}' => char::from((u32::from(character) - 0xfee0) as u8),
        other => other,
    }
}

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// In threes, or as in India in twos before the last three.
fn is_grouped(whole: &str, mark: char) -> bool {
    let Some(separator) = [mark, ' ', '\''].into_iter().find(|it| whole.contains(*it)) else { return false };
    let groups: Vec<_> = whole.split(separator).collect();
    let [first, middle @ .., last] = &groups[..] else { return false };
    let are_of = |length| first.len() <= length && middle.iter().all(|group| group.len() == length);
    groups.iter().all(|group| is_digits(group))
        && !first.starts_with('0')
        && last.len() == 3
        && (are_of(3) || (separator == ',' && are_of(2)))
}

/// The number without its point, if nothing but zeros follows that.
pub fn as_integer(text: &str) -> Option<String> {
    let (mantissa, power) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let power: usize = power.parse().ok()?;
    let (raised, rest) = fraction.split_at(power.min(fraction.len()));
    let whole = if matches!(whole, "" | "-") { format!("{whole}0") } else { whole.to_owned() };
    rest.bytes().all(|digit| digit == b'0').then(|| format!("{whole}{raised:0<power$}"))
}
