//! The conditions of a path. `None` is unknown.

use freshet_value::jsonpath::{Node, Predicate};
use freshet_value::{JsonbValue, Result, allowance};

use super::{Flow, Found, Item, Stop, Walk};
use crate::regex::{Flags, Regex};

type Truth = Option<bool>;

/// Nothing after an error in the data.
fn unless_misfit<T>(flow: Flow<T>) -> Flow<Option<T>> {
    match flow {
        Err(Stop::Data(_)) => Ok(None),
        flow => flow.map(Some),
    }
}

impl<'a> Walk<'a> {
    pub(super) fn test(&mut self, predicate: &Predicate) -> Flow<Truth> {
        match predicate {
            Predicate::And(terms) => self.connect(terms, false),
            Predicate::Or(terms) => self.connect(terms, true),
            Predicate::Not(operand) => Ok(self.test(operand)?.map(|holds| !holds)),
            Predicate::IsUnknown(operand) => Ok(Some(self.test(operand)?.is_none())),
            Predicate::Exists(operand) => {
                let mut found = Found { items: Vec::new(), wants_one: self.is_lax };
                match self.node(operand, &[], &mut found) {
                    Err(Stop::Enough) => Ok(Some(true)),
                    flow => unless_misfit(flow.map(|()| !found.items.is_empty())),
                }
            }
            Predicate::Compare(symbol, left, right) => {
                let Some(lefts) = unless_misfit(self.operands(left))? else { return Ok(None) };
                let Some(rights) = unless_misfit(self.operands(right))? else { return Ok(None) };
                let pairs = lefts.iter().flat_map(|left| rights.iter().map(move |right| (*left, *right)));
                self.any(pairs.map(|(left, right)| self.compare(symbol, left, right)))
            }
            Predicate::StartsWith(whole, start) => self.starts_with(whole, start),
            Predicate::LikeRegex { subject, pattern, flags } => {
                let regex = Regex::compile(pattern, regex_flags(flags)?)?;
                let Some(subjects) = unless_misfit(self.operands(subject))? else { return Ok(None) };
                self.any(subjects.iter().map(|it| it.string().map(|text| regex.clone().is_match(text)).transpose()))
            }
        }
    }

    /// `||` if `decisive` is true, else `&&`.
    fn connect(&mut self, [left, right]: &[Predicate; 2], decisive: bool) -> Flow<Truth> {
        let left = self.test(left)?;
        if left == Some(decisive) {
            return Ok(left);
        }
        let right = self.test(right)?;
        Ok(if right == Some(!decisive) { left } else { right })
    }

    fn starts_with(&mut self, whole: &Node, start: &Node) -> Flow<Truth> {
        let Some(wholes) = unless_misfit(self.operands(whole))? else { return Ok(None) };
        let start = self.items(start)?.first().and_then(|start| start.string());
        self.any(
            wholes.iter().map(|whole| Ok(whole.string().zip(start).map(|(whole, start)| whole.starts_with(start)))),
        )
    }

    /// Whether any holds. In a lax path true wins over unknown, and in a strict one unknown wins.
    fn any(&self, truths: impl Iterator<Item = Result<Truth>>) -> Flow<Truth> {
        let (decisive, mut outcome) = (self.is_lax.then_some(true), Some(false));
        for truth in truths {
            allowance::spend(size_of::<Item>())?;
            match truth? {
                truth if truth == decisive => return Ok(truth),
                Some(false) => {}
                truth => outcome = truth,
            }
        }
        Ok(outcome)
    }

    fn compare(&self, symbol: &str, left: Item<'a>, right: Item<'a>) -> Result<Truth> {
        use JsonbValue::{Bool, Null, Number, String};
        let ordering = match (left.value(), right.value()) {
            (Some(Null), Some(Null)) => Some(std::cmp::Ordering::Equal),
            (Some(Null), _) | (_, Some(Null)) => return Ok(Some(symbol == "!=")),
            (Some(Bool(left)), Some(Bool(right))) => Some(left.cmp(&right)),
            (Some(Number(left)), Some(Number(right))) => Some(left.cmp(&right)),
            (Some(String(left)), Some(String(right))) => Some(left.cmp(right)),
            _ => match (left, right) {
                (Item::Moment(left), Item::Moment(right)) => left.compare(right, self.search.zone)?,
                _ => None,
            },
        };
        Ok(ordering.map(|ordering| match symbol {
            "==" => ordering.is_eq(),
            "!=" => ordering.is_ne(),
            "<" => ordering.is_lt(),
            "<=" => ordering.is_le(),
            ">" => ordering.is_gt(),
            _ => ordering.is_ge(),
        }))
    }
}

/// XQuery's flags as PostgreSQL's.
fn regex_flags(flags: &str) -> Result<Flags> {
    let newlines = match (flags.contains('s'), flags.contains('m')) {
        _ if flags.contains('q') => "q",
        (true, true) => "w",
        (true, false) => "s",
        (false, true) => "n",
        (false, false) => "p",
    };
    Flags::default().with(newlines)?.with(if flags.contains('i') { "i" } else { "" })
}
