//! The binder: settles names and types, and turns a syntax tree into a [`Relation`](crate::Relation).
#![allow(unused)]

use freshet_expr::Scalar;
use freshet_sql::ast;
use freshet_value::{Column, Result, Type};

use crate::{Names, ParameterTypes, Query, Write};

/// Binds a query. On `Ok`, `parameters` has a known type for every parameter up to the last one used.
pub fn query(query: &ast::Query, names: &dyn Names, parameters: &mut ParameterTypes) -> Result<Query> { todo!() }
pub fn insert(insert: &ast::Insert, names: &dyn Names, parameters: &mut ParameterTypes) -> Result<Write> { todo!() }
pub fn update(update: &ast::Update, names: &dyn Names, parameters: &mut ParameterTypes) -> Result<Write> { todo!() }
pub fn delete(delete: &ast::Delete, names: &dyn Names, parameters: &mut ParameterTypes) -> Result<Write> { todo!() }

/// Binds an expression over one row: a DEFAULT, a CHECK, an index key or an argument of EXECUTE.
///
/// It may read `columns`, bare or qualified by `table`, as `Scalar::Column`. With a `target` it is cast as an
/// assignment would be. `clause` names the place in errors: "aggregate functions are not allowed in `clause`".
pub fn scalar(expr: &ast::Expr, table: &str, columns: &[Column], target: Option<&Type>, clause: &'static str) -> Result<(Scalar, Type)> { todo!() }

/// The type that a name means. `serial` and its kin are not types.
pub fn data_type(name: &ast::TypeName) -> Result<Type> { todo!() }
