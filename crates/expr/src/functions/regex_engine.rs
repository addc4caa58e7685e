//! Runs a translated regular expression: in linear time, unless it needs an engine that backtracks.

use std::ops::Range;

use freshet_value::{Error, Result, SqlState};
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input, MatchKind, meta};
use smallvec::SmallVec;

/// How often one search may backtrack.
const MAX_BACKTRACKS: usize = 1_000_000;

/// A pattern in the engines' syntax, with its flags at its start.
#[derive(Default)]
pub(super) struct Translation {
    pub pattern: String,
    /// It has a back-reference or a look-around.
    pub backtracks: bool,
    /// It has alternatives, of which the longest is to win.
    pub prefers_longest: bool,
}

pub(super) enum Regex {
    /// The first finds where a match starts. The second, if present, finds the longest that starts there.
    Linear(meta::Regex, Option<meta::Regex>),
    Backtracking(Box<fancy_regex::Regex>),
}

/// The place of a match, and of each of its groups that took part.
pub(super) struct Found<'t> {
    text: &'t str,
    places: SmallVec<[Option<Range<usize>>; 4]>,
}

impl<'t> Found<'t> {
    pub fn whole(&self) -> Range<usize> {
        self.place(0).unwrap_or_default()
    }

    pub fn group_count(&self) -> usize {
        self.places.len() - 1
    }

    /// Group 0 is the whole match.
    pub fn place(&self, group: usize) -> Option<Range<usize>> {
        self.places.get(group)?.clone()
    }

    pub fn text(&self, group: usize) -> Option<&'t str> {
        self.text.get(self.place(group)?)
    }
}

pub(super) fn invalid(problem: &str) -> Error {
    Error::new(SqlState::INVALID_REGULAR_EXPRESSION, format!("invalid regular expression: {problem}"))
}

pub(super) fn too_complex() -> Error {
    invalid("regular expression is too complex")
}

impl Regex {
    pub fn new(Translation { pattern, backtracks, prefers_longest }: &Translation) -> Result<Self> {
        if *backtracks {
            // This engine has only Unicode's word boundaries.
            let pattern = pattern.replace(r"(?-u:\", r"(?:\");
            let built = fancy_regex::RegexBuilder::new(&pattern).backtrack_limit(MAX_BACKTRACKS).build();
            return Ok(Self::Backtracking(Box::new(built.map_err(|error| invalid(&error.to_string()))?)));
        }
        let syntax = syntax::parse(pattern)
            .map_err(|report| invalid(report.to_string().rsplit("error: ").next().unwrap_or_default()))?;
        let build = |kind| {
            let config = meta::Config::new().match_kind(kind);
            meta::Builder::new().configure(config).build_from_hir(&syntax).map_err(|_| too_complex())
        };
        Ok(Self::Linear(build(MatchKind::LeftmostFirst)?, prefers_longest.then(|| build(MatchKind::All)).transpose()?))
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        match self {
            Self::Linear(first, _) => Ok(first.is_match(text)),
            Self::Backtracking(regex) => regex.is_match(text).map_err(|_| too_complex()),
        }
    }

    /// The first match that starts at the byte `from` or later.
    pub fn find<'t>(&self, text: &'t str, from: usize) -> Result<Option<Found<'t>>> {
        let (mut regex, longest) = match self {
            Self::Linear(first, longest) => (first, longest),
            Self::Backtracking(regex) => {
                let found = regex.captures_from_pos(text, from).map_err(|_| too_complex())?;
                let places = found.map(|found| found.iter().map(|group| Some(group?.range())).collect());
                return Ok(places.map(|places| Found { text, places }));
            }
        };
        let mut input = Input::new(text).range(from..);
        if let Some(longest) = longest {
            let Some(first) = regex.search(&input) else { return Ok(None) };
            (regex, input) = (longest, input.range(first.start()..).anchored(Anchored::Yes));
        }
        let mut found = regex.create_captures();
        regex.search_captures(&input, &mut found);
        let places = || found.iter().map(|group| Some(group?.range())).collect();
        Ok(found.is_match().then(|| Found { text, places: places() }))
    }
}
