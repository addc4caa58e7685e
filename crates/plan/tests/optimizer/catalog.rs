//! A catalog made from CREATE statements, with one cluster that has every index.

use std::sync::Arc;

use freshet_expr::SortKey;
use freshet_plan::{Contents, IndexShape, Names, Objects, Query, Relation, Shape, bind};
use freshet_sql::ast::{self, Command, ConstraintKind, Definition, Statement};
use freshet_value::{Column, Error, Id, Order, Result, SqlState};

pub struct Object {
    pub shape: Arc<Shape>,
    pub primary_key: Vec<usize>,
    pub rows: u64,
    pub view: Option<Arc<Relation>>,
    /// For an index, what it is on.
    pub index: Option<(Id, IndexShape)>,
}

#[derive(Default)]
pub struct Catalog(pub Vec<Object>);

impl Catalog {
    /// Runs CREATE statements. Their tables are said to have `rows` rows.
    pub fn create(&mut self, text: &str, rows: u64) {
        for parsed in freshet_sql::parse(text).unwrap() {
            let Statement::Command(Command::Definition(definition)) = parsed.statement else {
                panic!("not a definition: {text}")
            };
            match *definition {
                Definition::CreateTable(table) => self.create_table(&table).rows = rows,
                Definition::CreateView(view) => {
                    let query = bind::query(&view.query.node, self, &mut Vec::new()).unwrap();
                    let object = self.add(view.name.last(), query.columns.clone());
                    object.view = Some(Arc::new(query.into_relation()));
                }
                Definition::CreateIndex(index) => self.create_index(&index),
                _ => panic!("not a table, view or index: {text}"),
            }
        }
    }

    pub fn bind(&self, text: &str) -> Result<Query> {
        bind::query(&freshet_sql::parse_query(text)?, self, &mut Vec::new())
    }

    pub fn object(&self, id: Id) -> &Object {
        self.0.iter().find(|object| object.shape.id == id).unwrap()
    }

    fn add(&mut self, name: &str, columns: Vec<Column>) -> &mut Object {
        let id = Id::User(self.0.len() as u64);
        let shape = Arc::new(Shape {
            id,
            schema: "public".into(),
            name: name.into(),
            columns,
            order: Vec::new(),
            primary_key: Vec::new(),
            table: None,
        });
        self.0.push(Object { shape, primary_key: Vec::new(), rows: 0, view: None, index: None });
        self.0.last_mut().unwrap()
    }

    fn create_table(&mut self, table: &ast::CreateTable) -> &mut Object {
        let column =
            |column: &ast::ColumnDefinition| Column::new(&column.name.text, bind::data_type(&column.ty, self).unwrap());
        let columns = table.columns.iter().map(column).collect();
        let object = self.add(table.name.last(), columns);
        for constraint in &table.constraints {
            if let ConstraintKind::PrimaryKey(names) = &constraint.kind {
                let position = |name: &ast::Identifier| table.columns.iter().position(|it| it.name.text == name.text);
                object.primary_key = names.iter().filter_map(position).collect();
            }
        }
        object
    }

    fn create_index(&mut self, index: &ast::CreateIndex) {
        let (on, id) = (self.relation(&index.on).unwrap(), Id::User(self.0.len() as u64));
        let part = |key: &ast::IndexKey| SortKey {
            value: bind::scalar(&key.expr.node, &on.name, &on.columns, None, "an index").unwrap().0,
            order: Order { descending: key.descending, nulls_first: key.nulls_first },
        };
        let shape = IndexShape { id, key: index.keys.iter().flatten().map(part).collect(), arity: on.columns.len() };
        self.add(&index.name.as_ref().unwrap().text, on.columns.clone()).index = Some((on.id, shape));
    }
}

impl Names for Catalog {
    fn relation(&self, name: &ast::Name) -> Result<Arc<Shape>> {
        let found = self.0.iter().find(|object| object.shape.name == name.last());
        found
            .map(|object| object.shape.clone())
            .ok_or_else(|| Error::new(SqlState::UNDEFINED_TABLE, "no such relation"))
    }
}

impl Objects for Catalog {
    fn contents(&self, id: Id) -> Contents {
        let Object { primary_key, rows, view, .. } = self.object(id);
        let stored = || Contents::Stored { primary_key: primary_key.clone(), estimated_rows: *rows };
        view.clone().map_or_else(stored, Contents::View)
    }

    fn indexes(&self, id: Id) -> Vec<IndexShape> {
        let indexes = self.0.iter().filter_map(|object| object.index.as_ref());
        indexes.filter(|(on, _)| *on == id).map(|(_, index)| index.clone()).collect()
    }

    fn describe(&self, id: Id) -> (String, Vec<String>) {
        let shape = &self.object(id).shape;
        (shape.name.clone(), shape.columns.iter().map(|column| column.name.clone()).collect())
    }
}
