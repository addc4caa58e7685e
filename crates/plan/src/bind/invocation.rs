//! Which function a call means, if some of its name are not built in, and what each of its parameters is given.

use std::sync::Arc;

use freshet_expr::resolve::{self, Kind};
use freshet_expr::{CastContext, Scalar, can_cast};
use freshet_sql::ast;
use freshet_value::{Category, Error, Mode, Parameter, Result, Routine, Slot, SqlState, Type};

use super::Binder;
use super::arguments::populates;
use super::collation::collation_of;
use super::data_type::is_built_in;
use super::domain::within_domain;
use super::variable::Typed;

pub(super) enum Choice {
    Own(Box<Invocation>),
    /// With its arguments, if they had to be bound to tell, and are as it takes them.
    BuiltIn(Option<Vec<Typed>>),
}

pub(super) struct Invocation {
    pub routine: Arc<Routine>,
    /// As the call has it.
    pub name: String,
    /// One for each input, of its type.
    pub arguments: Vec<Typed>,
    pub elements: Elements,
    /// As [`Binder::inlined_levels`], of the arguments.
    pub levels: usize,
    pub position: usize,
}

/// How the arguments of a call would be given to one function.
struct Fit {
    routine: Arc<Routine>,
    /// For each argument, the input that it is for, and what that takes.
    places: Vec<(usize, Slot)>,
    /// The last of them are the elements of its last input.
    is_spread: bool,
    /// For each argument, its parameter's type, unless that is open.
    types: Vec<Option<Type>>,
}

/// What `anyelement` and `anycompatible` stand for in one call. The other open types follow from them.
#[derive(Default)]
pub(super) struct Elements([Option<Type>; 2]);

impl Elements {
    /// Nothing if the types do not fit their slots, or each other.
    fn of<'s>(given: impl Iterator<Item = (&'s Slot, &'s Type)>) -> Option<Self> {
        let mut families = [Vec::new(), Vec::new()];
        for (slot, ty) in given.filter(|(_, ty)| **ty != Type::Unknown) {
            let Slot::Open(name) = slot else { continue };
            let element = match (name.trim_start_matches("any").trim_start_matches("compatible"), ty) {
                ("record", _) if ty.fields().is_some() => continue,
                ("array", Type::Array(element)) => element,
                ("range", Type::Range(of)) | ("multirange", Type::Multirange(of)) => of.subtype(),
                ("enum", _) if ty.labels().is_some() => ty,
                ("nonarray", _) if ty.element().is_none() => ty,
                ("element" | "", _) => ty,
                _ => return None,
            };
            families[usize::from(name.starts_with("anycompatible"))].push(element.without_modifier());
        }
        let [same, compatible] = families;
        let common = resolve::common_type(&compatible).ok()?;
        let fits = same.iter().all(|ty| *ty == same[0])
            && compatible.iter().all(|ty| can_cast(ty, &common, CastContext::Implicit));
        fits.then(|| Self([same.into_iter().next(), Some(common)]))
    }

    /// The type that a slot has in this call. Nothing for `record`.
    pub fn fill(&self, slot: &Slot) -> Result<Option<Type>> {
        let Slot::Open(name) = slot else { return Ok(slot.ty().cloned()) };
        let open = || {
            Error::new(SqlState::DATATYPE_MISMATCH, format!("could not determine the polymorphic type {name}"))
                .with_hint("Give an argument a type with a cast.")
        };
        let element = || self.0[usize::from(name.starts_with("anycompatible"))].clone().ok_or_else(open);
        Ok(Some(match name.trim_start_matches("any").trim_start_matches("compatible") {
            "record" => return Ok(None),
            "array" => resolve::array_type(element()?)?,
            kind @ ("range" | "multirange") => {
                let element = element()?;
                let mut ranges =
                    Type::scalars().filter_map(|ty| if let Type::Range(of) = ty { Some(of) } else { None });
                let of = ranges.find(|of| *of.subtype() == element).ok_or_else(open)?;
                if kind == "range" { Type::Range(of) } else { of.multirange().clone() }
            }
            _ => element()?,
        }))
    }
}

impl Fit {
    fn of(routine: Arc<Routine>, call: &ast::Call, given: &[Type]) -> Option<Self> {
        let (inputs, positional) = (Vec::from_iter(routine.inputs()), given.len() - call.argument_names.len());
        let is_variadic = inputs.last().is_some_and(|last| last.mode == Mode::Variadic);
        if is_variadic && !call.variadic && !call.argument_names.is_empty() {
            return None;
        }
        let is_spread = is_variadic && !call.variadic && positional >= inputs.len();
        let mut order = Vec::from_iter((0..positional).map(|at| if is_spread { at.min(inputs.len() - 1) } else { at }));
        for name in &call.argument_names {
            order.push(inputs.iter().position(|input| input.name == name.text).filter(|at| !order.contains(at))?);
        }
        let slot = |at: usize| {
            Some(match (&inputs.get(at)?.slot, is_spread && at + 1 == inputs.len()) {
                (Slot::Of(array), true) => Slot::Of(array.member(0).clone()),
                (Slot::Open(array), true) if array == "anyarray" => Slot::Open("anyelement".into()),
                (Slot::Open(_), true) => Slot::Open("anycompatible".into()),
                (slot, _) => slot.clone(),
            })
        };
        let places = order.iter().map(|at| Some((*at, slot(*at)?))).collect::<Option<Vec<_>>>()?;
        Elements::of(places.iter().map(|(_, slot)| slot).zip(given))?;
        let types = Vec::from_iter(places.iter().map(|(_, slot)| slot.ty().cloned()));
        let converts = |(given, to): (&Type, &Option<Type>)| {
            to.as_ref().is_none_or(|to| can_cast(given, &to.without_domain(), CastContext::Implicit))
        };
        let is_complete = inputs.iter().enumerate().all(|(at, input)| input.default.is_some() || order.contains(&at));
        (is_complete && given.iter().zip(&types).all(converts)).then_some(Self { routine, places, is_spread, types })
    }
}

/// How well parameters of the types `taken` suit the `given` ones, by PostgreSQL's preferences in their order.
fn merit(arguments: &[Typed], given: &[Type], taken: &[Option<Type>]) -> [usize; 5] {
    let mut merit = [0; 5];
    for ((argument, given), taken) in arguments.iter().zip(given).zip(taken) {
        let Some((declared, taken)) = taken.as_ref().map(|taken| (taken, taken.without_domain())) else { continue };
        let (is_same, is_unknown) = (given.without_modifier() == taken.without_modifier(), *given == Type::Unknown);
        let points = [
            is_same && argument.declared.as_deref().is_none_or(|own| own == declared),
            is_same,
            is_same || resolve::is_preferred(&taken) && taken.category() == given.category(),
            is_unknown && taken.category() == Category::String,
            is_unknown && resolve::is_preferred(&taken),
        ];
        merit.iter_mut().zip(points).for_each(|(merit, point)| *merit += usize::from(point));
    }
    merit
}

/// The types that the built-in function takes which a call with the `given` ones means.
fn built_in_inputs(name: &str, given: &[Type]) -> Option<Vec<Type>> {
    match resolve::kind(name)? {
        Kind::Scalar => resolve::function(name, given).ok().map(|it| it.arguments),
        Kind::Aggregate => resolve::aggregate(name, given).ok().map(|it| it.arguments),
        Kind::Table => resolve::table_function(name, given).ok().map(|it| it.arguments),
        Kind::Window => None,
    }
}

/// Whether a built-in function called `name` has the same inputs. Of the two, the search path finds only the first.
pub fn is_like_built_in(name: &str, routine: &Routine) -> bool {
    let types: Option<Vec<_>> = routine.inputs().map(|input| input.slot.ty().cloned()).collect();
    types.is_some_and(|types| built_in_inputs(name, &types).is_some_and(|taken| taken == types))
}

impl Binder<'_> {
    pub(super) fn choose_function(&mut self, call: &ast::Call) -> Result<Choice> {
        let is_plain = !call.star && !call.distinct && call.order_by.is_empty() && call.filter.is_none();
        let names = self.names.filter(|_| is_plain && call.over.is_none());
        let mut candidates = names.map_or(Ok(Vec::new()), |names| names.functions(&call.name))?;
        candidates.retain(|candidate| self.frame.as_ref().is_none_or(|frame| frame.may_call(candidate)));
        if candidates.is_empty() {
            return Ok(Choice::BuiltIn(None));
        }
        let beside = std::mem::take(&mut self.inlined_levels);
        let arguments = self.expressions(&call.arguments)?;
        let levels = self.inlined_levels;
        self.inlined_levels = levels.max(beside);
        let Some(fit) = self.best_fit(call, candidates, &arguments)? else {
            return Ok(Choice::BuiltIn((call.argument_names.is_empty() && !populates(call)).then_some(arguments)));
        };
        names.into_iter().for_each(|names| names.note_call(&call.name, &fit.routine));
        let (position, routine) = (call.name.position(), fit.routine.clone());
        let (arguments, elements) = self.pass(fit, arguments, position)?;
        Ok(Choice::Own(Box::new(Invocation {
            routine,
            name: call.name.last().into(),
            arguments,
            elements,
            levels,
            position,
        })))
    }

    /// Nothing if a built-in function is at least as good, and is not hidden.
    fn best_fit(&self, call: &ast::Call, candidates: Vec<Arc<Routine>>, arguments: &[Typed]) -> Result<Option<Fit>> {
        let (name, given) = (call.name.last(), Vec::from_iter(arguments.iter().map(|it| self.known_type(it))));
        let mut fits = Vec::from_iter(candidates.into_iter().filter_map(|routine| Fit::of(routine, call, &given)));
        let rank = |fit: &Fit| (merit(arguments, &given, &fit.types), !fit.is_spread);
        let best = fits.iter().map(rank).max();
        fits.retain(|fit| Some(rank(fit)) == best);
        let kind = resolve::kind(name).filter(|_| is_built_in(&call.name));
        let taken = kind.filter(|_| call.argument_names.is_empty()).and_then(|_| built_in_inputs(name, &given));
        let taken = taken.map(|taken| Vec::from_iter(taken.into_iter().map(Some)));
        let built_in = taken.as_ref().map(|taken| (merit(arguments, &given, taken), true));
        let hides = |fit: &Fit| taken.as_ref() == Some(&fit.types) && is_like_built_in(name, &fit.routine);
        let (code, problem) = match fits.len() {
            _ if kind.is_some() && built_in >= best && !fits.iter().any(hides) => return Ok(None),
            0 => (SqlState::UNDEFINED_FUNCTION, "does not exist"),
            1 => return Ok(fits.pop()),
            _ => (SqlState::AMBIGUOUS_FUNCTION, "is not unique"),
        };
        let types = Vec::from_iter(given.iter().map(|ty| ty.without_modifier().to_string())).join(", ");
        Err(Error::new(code, format!("function {}({types}) {problem}", call.name))
            .with_hint("Check the names and the types of the arguments. You might need to add explicit type casts."))
    }

    /// The value of each input.
    fn pass(&mut self, fit: Fit, written: Vec<Typed>, position: usize) -> Result<(Vec<Typed>, Elements)> {
        let inputs = Vec::from_iter(fit.routine.inputs());
        let mut given = Vec::from_iter(fit.places.into_iter().zip(written));
        for (at, Parameter { slot, default, .. }) in inputs.iter().copied().enumerate() {
            if let Some(default) = default.as_ref().filter(|_| given.iter().all(|((place, _), _)| *place != at)) {
                let written = freshet_sql::parse_expression(&default.text)?;
                let (value, ty) =
                    super::scalar_in(&default.meanings, &written, ("", &[]), slot.ty(), "DEFAULT expressions")
                        .map_err(Error::without_position)?;
                let is_open = slot.ty().is_none() && ty == Type::Text && value.as_literal().is_some();
                given.push(((at, slot.clone()), Typed::new(value, if is_open { Type::Unknown } else { ty }, position)));
            }
        }
        let types = Vec::from_iter(given.iter().map(|(_, value)| self.known_type(value)));
        let elements = Elements::of(given.iter().map(|((_, slot), _)| slot).zip(&types)).ok_or_else(|| {
            Error::new(SqlState::DATATYPE_MISMATCH, "a default does not have the type of the polymorphic arguments")
        })?;
        // A call has one collation, which all its arguments take.
        let (_, shared) = given.iter().map(|(_, it)| (it.is_collated, it.collation)).max().unwrap_or_default();
        let mut values = vec![Vec::new(); inputs.len()];
        for ((at, slot), value) in given {
            let ty = elements.fill(&slot)?.unwrap_or_else(|| value.ty.clone());
            let (base, collation) = (ty.without_domain(), collation_of(&ty, shared));
            let is_within = *value.declared_type() == ty;
            let value = self.fit_row(value, &base, CastContext::Explicit)?;
            let scalar = self.coerce(value, &base, CastContext::Implicit)?;
            let scalar = if is_within { scalar } else { within_domain(scalar, &ty, true)? };
            values[at].push(Typed { collation, ..Typed::new(scalar, ty, position) });
        }
        let spread = values.pop_if(|_| fit.is_spread).map(|all| {
            let (array, collation) = (resolve::array_type(all[0].ty.clone()), all[0].collation);
            let scalar = Scalar::array(all.into_iter().map(|element| element.scalar).collect());
            array.map(|ty| Typed { collation, ..Typed::new(scalar, ty, position) })
        });
        Ok((values.into_iter().flatten().chain(spread.transpose()?).collect(), elements))
    }
}
