//! The choice among the overloads of a name: those that can take the arguments, narrowed by a list of preferences.

use freshet_value::{Category, Column, Error, Result, SqlState, Type};

use super::unify::{array_type, category, common_type, is_preferred, signed};
use crate::cast::are_versions;
use crate::definition::Pattern;
use crate::function::{Entry, Overload};
use crate::{CastContext, can_cast, functions};

/// A definition with its `T` chosen, for a call of the right length.
#[derive(Clone, Copy)]
struct Candidate {
    definition: Entry,
    instance: Pattern,
    /// The parameter that is a `float4` although `T` is `float8`.
    narrowed: Option<usize>,
}

impl Candidate {
    fn instantiate(self, pattern: Pattern) -> Pattern {
        pattern.given(self.instance)
    }

    fn parameter(self, index: usize) -> Pattern {
        let parameters = self.definition.parameters;
        let declared = parameters[index.min(parameters.len() - 1)];
        if self.narrowed == Some(index) { Pattern::Float4 } else { self.instantiate(declared) }
    }

    /// How many arguments have a parameter of one type for which `test(argument, parameter)` holds.
    fn count(self, arguments: &[Type], test: impl Fn(&Type, &Type) -> bool) -> usize {
        let passes = |(index, argument): &(usize, &Type)| {
            let parameter = self.parameter(*index);
            let own = || (parameter.admits(argument) == Some(true)).then(|| (*argument).clone());
            parameter.concrete().or_else(own).is_some_and(|parameter| test(argument, &parameter))
        };
        arguments.iter().enumerate().filter(passes).count()
    }

    /// The overload for these arguments, if they convert implicitly to its parameters.
    fn accept(self, arguments: &[Type]) -> Option<Overload> {
        let mut elements = Vec::new();
        let (mut takes_array, mut has_collection) = (false, None);
        for (index, argument) in arguments.iter().enumerate() {
            let parameter = self.parameter(index);
            takes_array |= parameter == Pattern::AnyArray;
            if matches!(parameter, Pattern::AnyList | Pattern::AnyMap) {
                *has_collection.get_or_insert(false) |= argument.is_collection();
            }
            match (parameter, argument) {
                (Pattern::NonArray, Type::Array(_) | Type::List(_)) => return None,
                (Pattern::AnyList, Type::List(element)) | (Pattern::AnyMap, Type::Map(element)) => {
                    elements.push((**element).clone());
                }
                (Pattern::Any | Pattern::NonArray, _) | (_, Type::Unknown) => {}
                (Pattern::Element | Pattern::Enum | Pattern::Ordered, _) => elements.push(argument.clone()),
                // Rows of different types are compared field by field, and neither is made to fit the other's type.
                (Pattern::Record, _) if let Some(fields) = argument.fields() => {
                    let keeps_type =
                        arguments.iter().all(|other| *other == Type::Unknown || are_versions(argument, other));
                    elements.push(if keeps_type { argument.clone() } else { Type::Record(fields.to_vec()) });
                }
                (Pattern::AnyArray, Type::Array(_) | Type::Int2Vector | Type::OidVector) => {
                    elements.push(argument.member(0).clone());
                }
                _ if can_cast(argument, &parameter.concrete()?, CastContext::Implicit) => {}
                _ => return None,
            }
        }
        let element = common_type(&elements).ok()?.without_modifier();
        let converts = elements.iter().all(|ty| can_cast(ty, &element, CastContext::Implicit));
        let is_admitted = (0..arguments.len()).all(|index| self.parameter(index).admits(&element) != Some(false));
        if !converts || !is_admitted || has_collection == Some(false) || takes_array && element.element().is_some() {
            return None;
        }
        let type_of = |pattern: Pattern| match self.instantiate(pattern) {
            Pattern::Element | Pattern::Record | Pattern::Enum | Pattern::Ordered => Some(element.clone()),
            Pattern::Stack if element.element().is_some() => Some(element.clone()),
            Pattern::AnyArray | Pattern::Stack => Some(Type::array_of(element.clone())),
            Pattern::AnyList => Some(Type::List(Box::new(element.clone()))),
            Pattern::AnyMap => Some(Type::Map(Box::new(element.clone()))),
            pattern => pattern.concrete(),
        };
        let coerced = |(index, argument): (usize, &Type)| {
            let own = if *argument == Type::Unknown && !self.definition.sees_unknown { &Type::Text } else { argument };
            type_of(self.parameter(index)).unwrap_or_else(|| own.clone())
        };
        let result = match self.definition.columns {
            [] | [_] => type_of(self.definition.result)?,
            columns => {
                let column = |&(name, pattern): &(&str, Pattern)| Some(Column::new(name, type_of(pattern)?));
                Type::Record(columns.iter().map(column).collect::<Option<_>>()?)
            }
        };
        Some(Overload {
            definition: self.definition,
            arguments: arguments.iter().enumerate().map(coerced).collect(),
            result,
            collation: Default::default(),
            spreads: false,
        })
    }
}

/// Keeps the candidates that it likes best for these arguments, and never none.
type Preference = fn(&mut Vec<Candidate>, &[Type]);

const PREFERENCES: &[Preference] =
    &[prefer_exact_types, prefer_preferred_types, prefer_strings_for_unknowns, prefer_one_type_throughout];

pub(super) fn choose(name: &str, arguments: &[Type], operator: bool) -> Result<Overload> {
    let arguments: Vec<_> = arguments.iter().map(Type::without_modifier).collect();
    let mut candidates = candidates(name, arguments.len());
    // Beside an operator, an unknown is first taken to have the type of the other side.
    let presumed = one_known_type(&arguments).filter(|_| operator);
    let is_exact = |argument: &Type, parameter: &Type| presumed.unwrap_or(argument) == parameter;
    match candidates.iter().find(|candidate| candidate.count(&arguments, is_exact) == arguments.len()) {
        Some(&exact) => candidates = vec![exact],
        None => candidates.retain(|candidate| candidate.accept(&arguments).is_some()),
    }
    // Unless an overload is for unsigned integers, they count as the signed type that holds them, and not as floats.
    let mut judged = std::borrow::Cow::from(&arguments);
    if arguments.iter().any(|argument| argument.unsigned_max().is_some()) {
        keep_best(&mut candidates, |candidate| candidate.count(&arguments, |_, it| it.unsigned_max().is_some()));
        if candidates.iter().all(|candidate| candidate.count(&arguments, |_, it| it.unsigned_max().is_some()) == 0) {
            judged = arguments.iter().map(signed).collect();
        }
    }
    for prefer in PREFERENCES {
        if candidates.len() > 1 {
            prefer(&mut candidates, &judged);
        }
    }
    let chosen = if let [only] = candidates[..] { only.accept(&arguments) } else { None };
    let overload = chosen.ok_or_else(|| failure(name, &arguments, operator, candidates.len() > 1))?;
    overload.result.element().cloned().map(array_type).transpose()?;
    if overload.result.is_collection() && overload.result.nesting() > Type::MAX_NESTING {
        let message = format!("lists and maps can be nested at most {} deep", Type::MAX_NESTING);
        return Err(Error::new(SqlState::STATEMENT_TOO_COMPLEX, message));
    }
    Ok(overload)
}

fn candidates(name: &str, length: usize) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    for &definition in functions::named(name) {
        let declared = definition.parameters.len();
        if length + definition.optional < declared || length > declared && !definition.variadic {
            continue;
        }
        let instances = if definition.over.is_empty() { &[Pattern::T] } else { definition.over };
        candidates.extend(instances.iter().map(|&instance| Candidate { definition, instance, narrowed: None }));
        if definition.mixes_floats {
            candidates.extend([0, 1].map(|side| Candidate {
                definition,
                instance: Pattern::Float8,
                narrowed: Some(side),
            }));
        }
    }
    candidates
}

/// The type of all the arguments that are not unknown, if they have one.
fn one_known_type(arguments: &[Type]) -> Option<&Type> {
    let mut known = arguments.iter().filter(|argument| **argument != Type::Unknown);
    known.next().filter(|first| known.all(|other| other == *first))
}

fn keep_best<S: Ord>(candidates: &mut Vec<Candidate>, score: impl Fn(Candidate) -> S) {
    let best = candidates.iter().map(|candidate| score(*candidate)).max();
    candidates.retain(|candidate| Some(score(*candidate)) == best);
}

fn prefer_exact_types(candidates: &mut Vec<Candidate>, arguments: &[Type]) {
    keep_best(candidates, |candidate| candidate.count(arguments, Type::eq));
}

fn prefer_preferred_types(candidates: &mut Vec<Candidate>, arguments: &[Type]) {
    let suits = |argument: &Type, parameter: &Type| {
        argument == parameter || is_preferred(parameter) && category(argument) == category(parameter)
    };
    keep_best(candidates, |candidate| candidate.count(arguments, suits));
}

/// An unknown is a string if a candidate takes one there, or else of the one category that they all take. Within
/// that category, it is of the preferred type if a candidate takes that.
fn prefer_strings_for_unknowns(candidates: &mut Vec<Candidate>, arguments: &[Type]) {
    let offer = |candidate: Candidate, index| match candidate.parameter(index).concrete() {
        Some(parameter) => (Some(category(&parameter)), is_preferred(&parameter)),
        None => (None, false),
    };
    let mut wanted = Vec::new();
    for index in (0..arguments.len()).filter(|&index| arguments[index] == Type::Unknown) {
        let offers: Vec<_> = candidates.iter().map(|candidate| offer(*candidate, index)).collect();
        let category = if offers.iter().any(|offer| offer.0 == Some(Category::String)) {
            Some(Category::String)
        } else if offers.iter().all(|offer| offer.0 == offers[0].0) {
            offers[0].0
        } else {
            return;
        };
        wanted.push((index, (category, offers.contains(&(category, true)))));
    }
    keep_best(candidates, |candidate| wanted.iter().all(|(index, wanted)| offer(candidate, *index) == *wanted));
}

fn prefer_one_type_throughout(candidates: &mut Vec<Candidate>, arguments: &[Type]) {
    if let Some(known) = one_known_type(arguments) {
        let presumed = vec![known.clone(); arguments.len()];
        keep_best(candidates, |candidate| candidate.accept(&presumed).is_some());
    }
}

fn failure(name: &str, arguments: &[Type], operator: bool, ambiguous: bool) -> Error {
    let mut types: Vec<_> = arguments.iter().map(Type::to_string).collect();
    let problem = if ambiguous { "is not unique" } else { "does not exist" };
    let (what, message) = if operator {
        types.insert(types.len().saturating_sub(1), name.to_owned());
        ("operator", format!("operator {problem}: {}", types.join(" ")))
    } else {
        ("function", format!("function {name}({}) {problem}", types.join(", ")))
    };
    let (code, finding) = match ambiguous {
        true => (SqlState::AMBIGUOUS_FUNCTION, format!("Could not choose a best candidate {what}.")),
        false => (SqlState::UNDEFINED_FUNCTION, format!("No {what} matches the given name and argument types.")),
    };
    Error::new(code, message).with_hint(format!("{finding} You might need to add explicit type casts."))
}
