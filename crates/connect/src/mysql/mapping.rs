//! Which columns, types and key a table has here, given its upstream's definition. No I/O happens here.

use freshet_value::{Arena, Column, Datum, Error, Result, SqlState, Type, text};
use serde::{Deserialize, Serialize};

use super::catalog::{Definition, is_same_column};
use super::types::{self, Kind};
use super::{Name, quote, quoted};
use crate::mirror::{self, unfit};
use crate::{Layout, Redefinition, UpstreamTable};

pub type Mapping = mirror::Mapping<Details>;

/// What is stored in [`UpstreamTable::details`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    pub definition: Definition,
    /// One for each of the layout's.
    pub columns: Vec<UpstreamColumn>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UpstreamColumn {
    /// Among the definition's attributes.
    pub place: usize,
    pub kind: Kind,
    /// Its name after the statements that the log has had since, unless another column has taken that. MySQL does not
    /// number columns, so nothing else tells one that was renamed from one that was replaced.
    pub latest_name: Option<String>,
}

/// One of MySQL's may be longer than a name here.
fn own_name(name: &str) -> String {
    match text::fit(name, &Type::Name, true, &Arena::new()) {
        Ok(Datum::Text(cut)) => cut.into(),
        _ => name.into(),
    }
}

/// Whether an option's name, which a statement here has cut, means that column of the upstream's.
pub fn means(name: &str, column: &str) -> bool {
    is_same_column(&own_name(name), &own_name(column))
}

fn is_among(names: &[String], column: &str) -> bool {
    names.iter().any(|name| means(name, column))
}

impl Mapping {
    pub fn from_stored(upstream: &UpstreamTable, layout: &Layout) -> Result<Self> {
        let Self { upstream, details, mut layout } = Self::decode(upstream, layout)?;
        for (own, column) in layout.columns.iter_mut().zip(&details.columns) {
            own.name = own_name(&details.definition.attributes[column.place].name);
        }
        Ok(Self { upstream, details, layout })
    }

    pub fn name(&self) -> Name {
        [self.upstream.schema.clone(), self.upstream.name.clone()]
    }

    pub fn quoted(&self) -> String {
        quoted(&self.name())
    }

    pub fn quoted_column(&self, column: &UpstreamColumn) -> String {
        quote(&self.details.definition.attributes[column.place].name)
    }

    /// What this one becomes now that its name means `definition`, or why that cannot be followed.
    pub fn follow(&self, definition: Definition) -> Result<Self> {
        let (upstream, name) = (self.upstream.clone(), self.quoted());
        let (mut columns, mut layout) = (Vec::new(), Layout::default());
        for (place, it) in definition.attributes.iter().enumerate() {
            if is_among(&upstream.excluded_columns, &it.name) {
                continue;
            }
            let (kind, ty) = types::resolve(it).map_err(|what| {
                Error::unsupported(format!("{what} of column \"{}\" in upstream table {name}", it.name)).with_hint(
                    "Change the column there, such as to CHARACTER SET utf8mb4, or add the table here with the column \
                     in EXCLUDE COLUMNS.",
                )
            })?;
            let ty = if is_among(&upstream.text_columns, &it.name) { Type::Text } else { ty };
            let column = Column::new(own_name(&it.name), ty);
            if layout.columns.iter().any(|other| other.name == column.name) {
                let message = format!("upstream table {name} has two columns that begin \"{}\"", column.name);
                return Err(unfit(message, "A name here has at most 63 bytes. Rename one of them there."));
            }
            layout.columns.push(column);
            columns.push(UpstreamColumn { place, kind, latest_name: Some(it.name.clone()) });
        }
        // Without all of its key it is a table like any that has none, since the log has whole rows.
        let key =
            definition.key.iter().map(|it| columns.iter().position(|own| Some(own.place) == definition.place_of(it)));
        layout.key = key.collect::<Option<_>>().unwrap_or_default();
        layout.key.iter().for_each(|place| layout.columns[*place].nullable = false);
        Ok(Self { upstream, details: Details { definition, columns }, layout })
    }

    /// Takes the old and new names of one statement. TEXT COLUMNS and EXCLUDE COLUMNS go on applying under a new name.
    pub fn rename(&mut self, renamed: &[[String; 2]]) {
        for names in [&mut self.upstream.text_columns, &mut self.upstream.excluded_columns] {
            let moved = renamed.iter().filter(|[old, new]| is_among(names, old) && !is_among(names, new));
            let moved = Vec::from_iter(moved.map(|[_, new]| new.clone()));
            names.extend(moved);
        }
        for column in &mut self.details.columns {
            let Some(name) = column.latest_name.take() else { continue };
            column.latest_name = match renamed.iter().find(|[old, _]| is_same_column(old, &name)) {
                Some([_, new]) => Some(new.clone()),
                None => renamed.iter().all(|[_, new]| !is_same_column(new, &name)).then_some(name),
            };
        }
    }

    /// For each column of `now`, its place here. It is the same column, or has the name of one that is gone.
    fn origins(&self, now: &Self) -> Vec<Option<usize>> {
        let is_same = |old: &UpstreamColumn, new: &UpstreamColumn| {
            old.latest_name.as_ref().zip(new.latest_name.as_ref()).is_some_and(|(old, new)| is_same_column(old, new))
        };
        let is_gone = |old: &UpstreamColumn| !now.details.columns.iter().any(|new| is_same(old, new));
        let origin = |(new, column): (&UpstreamColumn, &Column)| {
            let before = || self.details.columns.iter().zip(&self.layout.columns);
            let same = before().position(|(old, _)| is_same(old, new));
            same.or_else(|| before().position(|(old, own)| own.name == column.name && is_gone(old)))
        };
        now.details.columns.iter().zip(&now.layout.columns).map(origin).collect()
    }

    pub fn redefinition(&self, now: &Self) -> Result<Redefinition> {
        self.redefined_as(now, self.origins(now))
    }

    /// Says which table an error of the upstream's is about.
    pub fn explain(&self, mut error: Error) -> Error {
        let name = self.quoted();
        error.message = format!("upstream table {name} cannot be copied: {}", error.message);
        if error.code == SqlState::INSUFFICIENT_PRIVILEGE && error.hint.is_none() {
            error.hint = Some(format!("Run GRANT SELECT ON {name} TO the connection's user there."));
        }
        error
    }
}
