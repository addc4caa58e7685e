//! Takes the text of a date or an interval apart, from the left.

/// The text that is left.
pub(super) struct Scanner<'a>(pub(super) &'a str);

impl<'a> Scanner<'a> {
    pub(super) fn peek(&self) -> Option<u8> {
        self.0.bytes().next()
    }

    /// Takes `mark` if it is next.
    pub(super) fn eat(&mut self, mark: char) -> bool {
        self.0.strip_prefix(mark).map(|rest| self.0 = rest).is_some()
    }

    /// `wanted` must accept only ASCII.
    pub(super) fn take_while(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.bytes().take_while(wanted).count());
        self.0 = rest;
        taken
    }

    pub(super) fn skip_separators(&mut self) {
        self.take_while(|&byte| byte == b',' || crate::text::is_space(byte.into()));
    }

    /// Takes a sign if there is one, and gives 1 or -1.
    pub(super) fn sign(&mut self) -> i64 {
        if !self.eat('+') && self.eat('-') { -1 } else { 1 }
    }

    /// Takes digits, and gives their value, which saturates, and their number.
    pub(super) fn digits(&mut self) -> Option<(i64, usize)> {
        let digits = self.take_while(u8::is_ascii_digit);
        let append = |value: i64, digit: u8| value.saturating_mul(10).saturating_add((digit - b'0').into());
        (!digits.is_empty()).then(|| (digits.bytes().fold(0, append), digits.len()))
    }

    pub(super) fn number(&mut self) -> Option<i64> {
        self.digits().map(|(value, _)| value)
    }

    /// Takes a point and the digits after it, if there is a point.
    pub(super) fn fraction(&mut self) -> Option<f64> {
        let start = self.0;
        self.eat('.').then(|| start[..=self.take_while(u8::is_ascii_digit).len()].parse().unwrap_or(0.0))
    }

    /// [`Scanner::fraction`], of a second, in microseconds.
    pub(super) fn micros(&mut self) -> Option<i64> {
        self.fraction().map(|fraction| (fraction * super::MICROS_PER_SECOND as f64).round_ties_even() as i64)
    }

    /// Takes what follows `first` and its colon in `H:MM`, `H:MM:SS.fff` or `MM:SS.fff`.
    pub(super) fn clock(&mut self, first: i64) -> Option<super::Clock> {
        let second = self.number()?;
        let ([hour, minute, second], micro) = match self.micros() {
            Some(micro) => ([0, first, second], micro),
            None if self.eat(':') => ([first, second, self.number()?], self.micros().unwrap_or(0)),
            None => ([first, second, 0], 0),
        };
        Some(super::Clock { hour, minute, second, micro })
    }
}
