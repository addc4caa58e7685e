//! What the planner asks of the catalog. The binder needs names; the optimizer needs what lies behind them.

use std::sync::Arc;

use freshet_expr::{Scalar, SortKey};
use freshet_value::datetime::Unit;
use freshet_value::{Column, Error, Id, Meanings, Result, Routine, Type};

use crate::Relation;

pub trait Names {
    /// Finds the relation that `name` means, or fails with 42P01.
    fn relation(&self, name: &freshet_sql::ast::Name) -> Result<Arc<Shape>>;

    /// The same, for the table that a statement writes, and perhaps does not read.
    fn target(&self, name: &freshet_sql::ast::Name) -> Result<Arc<Shape>> {
        self.relation(name)
    }

    /// Whether the statement is one part of a larger one, whose other parts may give its parameters their types.
    fn is_for_part(&self) -> bool {
        false
    }

    /// Finds the enum, the composite type or the domain that `name` means.
    fn defined_type(&self, _name: &freshet_sql::ast::Name) -> Result<Option<Type>> {
        Ok(None)
    }

    /// The functions of this name that are not built in. One with the inputs of a built-in one is called in its place, so
    /// it is left out if that hides it.
    fn functions(&self, _name: &freshet_sql::ast::Name) -> Result<Vec<Arc<Routine>>> {
        Ok(Vec::new())
    }

    /// Told of the one among them that is called.
    fn note_call(&self, _name: &freshet_sql::ast::Name, _function: &Arc<Routine>) {}

    /// As [`Self::relation`], for a name in the body of a function that is called. A name there has an empty span.
    fn relation_in_body(&self, name: &freshet_sql::ast::Name) -> Result<Arc<Shape>> {
        self.relation(name)
    }

    /// If these are the names of a function's body, those of the statement that calls it.
    fn outside_body(&self) -> Option<&dyn Names> {
        None
    }

    /// Told of each quoted literal that does not simply mean what it says: its `value` depends on the session, or is a
    /// label that has been renamed.
    fn note_literal(&self, _position: usize, _value: &Scalar, _ty: &Type) {}

    /// What a label of the enum `ty` is called now, if it has been renamed since the statement was written.
    fn renamed_label(&self, _ty: &Type, _written: &str) -> Option<String> {
        None
    }

    /// Told of each column that the statement names, also by `*`, by its whole row or in a join's USING.
    fn note_read(&self, _relation: Id, _column: usize) {}

    /// The name of each field of a relation's whole row, and its place in the shape, unless those are the shape's own.
    /// A column that only the whole row has is nameless in the shape.
    fn row_fields(&self, _relation: Id) -> Option<Vec<(String, usize)>> {
        None
    }
}

/// For an expression that is stored.
impl Names for Meanings {
    fn relation(&self, name: &freshet_sql::ast::Name) -> Result<Arc<Shape>> {
        Err(Error::unsupported(format!("reading \"{name}\" in this place")))
    }

    fn defined_type(&self, name: &freshet_sql::ast::Name) -> Result<Option<Type>> {
        Ok(self.types.iter().find(|(written, _)| *written == name.parts).map(|(_, ty)| ty.clone()))
    }

    fn functions(&self, name: &freshet_sql::ast::Name) -> Result<Vec<Arc<Routine>>> {
        Ok(self.functions.iter().filter(|(written, _)| *written == name.parts).map(|(_, it)| it.clone()).collect())
    }
}

/// A relation as a statement sees it.
#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    pub id: Id,
    pub schema: String,
    pub name: String,
    pub columns: Vec<Column>,
    /// For a view, its [`Query::visible_order`](crate::Query::visible_order).
    pub order: Vec<SortKey>,
    /// Of a table or a source, or empty. To group by it is to group by every column.
    pub primary_key: Vec<usize>,
    /// Present for a table, which alone can be written.
    pub table: Option<TableRules>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableRules {
    /// One for each column.
    pub defaults: Vec<ColumnDefault>,
    /// The primary key, if any, and the UNIQUE constraints.
    pub keys: Vec<UniqueKey>,
    /// Named predicates over a row, which must not be false.
    pub checks: Vec<(String, Scalar)>,
    /// Each fails on a row that has a value outside its domain.
    pub domains: Vec<Scalar>,
    /// The columns such as `interval day`, in whose first and last field a literal is read.
    pub interval_fields: Vec<(usize, [Unit; 2])>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ColumnDefault {
    /// Already of the column's type.
    Value(Scalar),
    /// The next number of the column's own sequence. With `always`, a statement may not give a value.
    Serial { always: bool },
    /// Computed from the rest of the row, as that is stored.
    Generated(Scalar),
}

#[derive(Clone, Debug, PartialEq)]
pub struct UniqueKey {
    pub name: String,
    pub columns: Vec<usize>,
    pub primary: bool,
    pub is_deferrable: bool,
    /// If present, it stands in for `columns`.
    pub computed: Option<ComputedKey>,
}

/// The key of a unique index that is partial, or is on expressions.
#[derive(Clone, Debug, PartialEq)]
pub struct ComputedKey {
    pub parts: Vec<Scalar>,
    /// Only the rows for which it is true have the key.
    pub filter: Option<Scalar>,
}

pub trait Objects {
    fn contents(&self, id: Id) -> Contents;
    /// The indexes on `id` that the plan's cluster offers.
    fn indexes(&self, id: Id) -> Vec<IndexShape>;
    /// For each UNIQUE key of a table, its columns, after a stored collection that has the table's rows in their order.
    /// That lacks the rows that have a NULL in them.
    fn unique_keys(&self, _: Id) -> Vec<(Id, Vec<usize>)> {
        Vec::new()
    }
    /// The name of a relation or an index, and the names of its columns, for EXPLAIN.
    fn describe(&self, id: Id) -> (String, Vec<String>);
    /// Whether the rows that a view leaves out are to be kept from its reader: see [`Relation::Barrier`].
    fn is_barrier(&self, _: Id) -> bool {
        false
    }
    /// Whether a stored relation's changes are recorded, so that a dataflow can follow them.
    fn has_changes(&self, _: Id) -> bool {
        true
    }
}

pub enum Contents {
    /// Read from the store, where rows are ordered by `primary_key` (ascending) unless it is empty.
    Stored { primary_key: Vec<usize>, estimated_rows: u64 },
    /// Computed from this relation, as bound, unless an index has it. Its `LocalId`s are its own.
    View(Arc<Relation>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct IndexShape {
    pub id: Id,
    pub key: Vec<SortKey>,
    /// How many columns its rows have: fewer than its table's, if columns were added since it was built.
    pub arity: usize,
}
