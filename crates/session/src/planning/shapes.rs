//! Statements that are not prepared share a plan if they differ only in their literals, and read by key.
//!
//! Whatever goes wrong here, the statement is compiled from its own text, which gives the error its words and position.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use freshet_catalog::Catalog;
use freshet_coordinator::budget;
use freshet_coordinator::settings::Values;
use freshet_expr::{Context, Env, Scalar};
use freshet_sql::Shape;
use freshet_sql::ast::Literal;
use freshet_value::{Arena, Datum, Id, Result, Row, Type, text};

use crate::Session;
use crate::limits::Limits;
use crate::planning::compile::{Work, compile};
use crate::planning::planner::reads_session;
use crate::planning::prepared::Prepared;

const MAX_SHAPES: usize = 128;

/// A shape's text, and the types of its literals.
type Key = (String, Vec<Type>);

/// What is known of the shapes that came under one catalog and one set of settings.
#[derive(Default)]
pub struct Shapes {
    catalog: Weak<Catalog>,
    settings: Weak<Values>,
    known: HashMap<Key, Known>,
}

enum Known {
    /// It is not worth a plan until it comes again.
    Once,
    Unfit,
    Planned(SharedPlan),
}

struct SharedPlan {
    prepared: Arc<Prepared>,
    /// Of parameters. A literal that fails its cast may do so before any row is read.
    casts: Vec<Scalar>,
}

impl Shapes {
    /// A statement that does what one of the shape does, and its parameters.
    pub fn find(&mut self, session: &Session, Shape { text, literals }: Shape) -> Result<Option<(Arc<Prepared>, Row)>> {
        let (catalog, settings) = (Arc::downgrade(session.transaction.catalog()), Arc::downgrade(session.settings()));
        if !self.catalog.ptr_eq(&catalog) || !self.settings.ptr_eq(&settings) {
            *self = Self { catalog, settings, known: HashMap::new() };
        }
        let key = (text, literals.iter().map(type_of).collect());
        let (known, bound) = match self.known.get(&key) {
            Some(Known::Unfit) => return Ok(None),
            Some(Known::Planned(plan)) if plan.prepared.has_current_plan(session) => {
                return Ok(plan.bind(session, &literals));
            }
            Some(Known::Once | Known::Planned(_)) => {
                let limits = session.limits();
                let plan = SharedPlan::new(session, &key, &limits);
                limits.check()?;
                let bound = plan.as_ref().and_then(|plan| plan.bind(session, &literals));
                (plan.map_or(Known::Unfit, Known::Planned), bound)
            }
            None => (Known::Once, None),
        };
        if self.known.len() == MAX_SHAPES {
            self.known.retain(|_, known| matches!(known, Known::Planned(_)));
            if self.known.len() > MAX_SHAPES * 3 / 4 {
                self.known.clear();
            }
        }
        if budget::check_keeping().is_ok() {
            self.known.insert(key, known);
        }
        Ok(bound)
    }
}

impl SharedPlan {
    fn new(session: &Session, (text, given): &Key, limits: &Limits) -> Option<Self> {
        let (statement, mut types) = (freshet_sql::parse_shape(text)?, given.clone());
        let compiled = limits.plan(|| compile(session, Some(&statement), &mut types)).ok()?;
        let (Work::Query(planned) | Work::Write(_, planned)) = &compiled.work else { return None };
        // A view may have constants of its own to fold a literal with.
        let is_table = |id: &Id| {
            !matches!(id, Id::System(_))
                && session.transaction.catalog().get(*id).is_some_and(|it| it.as_table().is_some())
        };
        // A literal of another type may mean more than a parameter does, as 'today' does.
        let reads_alike = |(given, inferred): (&Type, &Type)| {
            *given != Type::Unknown || matches!(inferred, Type::Text | Type::Varchar(_) | Type::Uuid)
        };
        let casts = RefCell::new(Vec::new());
        planned.plan.find_scalar(|scalar| {
            if let Some((Scalar::Parameter(_), ..)) = scalar.as_cast() {
                casts.borrow_mut().push(scalar.clone());
            }
            false
        });
        let casts = casts.into_inner();
        let is_fit = planned.cluster.is_none()
            && planned.named.iter().all(is_table)
            && given.iter().zip(&types).all(reads_alike)
            && !casts.iter().any(reads_session);
        is_fit.then(|| Self { prepared: Prepared::of_shape(session, text, statement, types, compiled), casts })
    }

    fn bind(&self, session: &Session, literals: &[Literal]) -> Option<(Arc<Prepared>, Row)> {
        let (arena, mut parameters) = (Arena::new(), Row::default());
        for (literal, ty) in literals.iter().zip(&self.prepared.description.parameters) {
            parameters.push(match literal {
                Literal::Integer(value) => Datum::Int(*value),
                Literal::Decimal(text) | Literal::String(text) => {
                    text::parse(text, ty, session.time_zone(), &arena).ok()?
                }
                Literal::Null | Literal::Bool(_) => return None,
            });
        }
        if !self.casts.is_empty() {
            let context = Context { parameters: parameters.clone().into(), ..Context::default() };
            self.casts.iter().try_for_each(|cast| cast.eval(&[], &Env::new(&context, &arena)).map(drop)).ok()?;
        }
        Some((self.prepared.clone(), parameters))
    }
}

fn type_of(literal: &Literal) -> Type {
    match literal {
        Literal::Integer(value) if i32::try_from(*value).is_ok() => Type::Int4,
        Literal::Integer(_) => Type::Int8,
        Literal::Decimal(_) => Type::Numeric(None),
        Literal::String(_) | Literal::Null | Literal::Bool(_) => Type::Unknown,
    }
}
