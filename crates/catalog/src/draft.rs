//! A transaction's changes to the catalog.

use std::collections::BTreeSet;
use std::sync::Arc;

use freshet_value::{Datum, Diff, Error, Id, Result, Row, SqlState, Timestamp, row};

use crate::{Catalog, Definition, Entry, Moves, Record, Times, builtin};

/// A change to a collection that the catalog keeps.
pub type RowChange = (Id, Row, Diff);

#[derive(Clone)]
pub struct Draft {
    base: Arc<Catalog>,
    current: Arc<Catalog>,
    touched: BTreeSet<Id>,
    pub(crate) reshaping: Reshaping,
    /// The name of the user whose changes these are. Absent if they are the system's own.
    pub author: Option<String>,
}

/// What a draft does to the form of relations. Each step counts, even if a later one undoes it, since the
/// transaction's writes may have rows of each form.
#[derive(Clone, Default)]
pub struct Reshaping {
    /// In order.
    pub moves: Vec<(Id, Moves)>,
    /// The relations whose columns or key have changed in any way.
    pub reshaped: BTreeSet<Id>,
    /// Those among them that a dataflow cannot go on reading.
    pub outdated: BTreeSet<Id>,
    /// The materialized views whose dataflows the commit starts again.
    pub restarted: BTreeSet<Id>,
}

impl Draft {
    pub fn new(base: Arc<Catalog>) -> Self {
        Self { current: base.clone(), base, touched: BTreeSet::new(), reshaping: Reshaping::default(), author: None }
    }

    /// The committed catalog that it began from.
    pub fn base(&self) -> &Arc<Catalog> {
        &self.base
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.current
    }

    pub fn is_empty(&self) -> bool {
        self.touched.is_empty()
    }

    pub fn reshaping(&self) -> &Reshaping {
        &self.reshaping
    }

    /// The materialized views that were there before it, and whose dataflows its commit starts again.
    pub fn restarted(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.reshaping.restarted.iter().filter(|id| self.base.contains(**id)).filter_map(|id| self.current.get(*id))
    }

    /// In order of id.
    pub fn created(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.touched.iter().filter(|id| !self.base.contains(**id)).filter_map(|id| self.current.get(*id))
    }

    pub fn dropped(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.touched.iter().filter(|id| !self.current.contains(**id)).filter_map(|id| self.base.get(*id))
    }

    /// The collections of the keys that it took from tables which remain.
    pub fn dropped_keys(&self) -> Vec<Id> {
        let tables = self.written().filter(|entry| entry.as_table().is_some());
        let lost = |now: &Arc<Entry>| {
            let (before, kept) = (self.base.get(now.id).map(|it| it.written_collections()), now.written_collections());
            before.into_iter().flatten().filter(move |collection| !kept.contains(collection))
        };
        tables.flat_map(lost).collect()
    }

    /// Those that it created or altered.
    pub fn written(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.touched.iter().filter_map(|id| self.current.get(*id))
    }

    /// Creates or replaces an object. Its name is the caller's to check.
    pub(crate) fn put(&mut self, id: Id, record: Record) -> Result<Arc<Entry>> {
        // A position would be in the stored text, not in the statement.
        let entry = Arc::new(Entry::bind(id, record, &self.current).map_err(Error::without_position)?);
        let uses = |id| self.current.get(id).map(|used| used.record.uses()).unwrap_or_default();
        if crate::catalog::closure(entry.record.named_definitions(), uses).contains(&id) {
            let message = format!("{} would be defined in terms of itself", entry.describe());
            return Err(Error::new(SqlState::INVALID_OBJECT_DEFINITION, message));
        }
        let is_temporary = |it: &&Arc<Entry>| self.current.is_temporary(it);
        if let Some(used) = entry
            .record
            .uses()
            .into_iter()
            .chain(entry.record.ties())
            .filter_map(|id| self.current.get(id))
            .find(is_temporary)
            && !self.current.is_temporary(&entry)
        {
            return Err(Error::unsupported(format!("a permanent object that uses temporary {}", used.describe())));
        }
        Arc::make_mut(&mut self.current).insert(entry.clone());
        self.touched.insert(id);
        Ok(entry)
    }

    pub(crate) fn edit(&mut self, id: Id, edit: impl FnOnce(&mut Record)) -> Result<Arc<Entry>> {
        let mut record = self.current.entry(id)?.record.clone();
        edit(&mut record);
        self.put(id, record)
    }

    /// Notes the time of its commit in what it reshapes or restarts, and in the materialized views that it `replaces`.
    pub fn date(&mut self, replaces: impl Iterator<Item = Id>, time: Timestamp) -> Result<()> {
        for view in replaces.chain(self.restarted().map(|view| view.id)).collect::<Vec<_>>() {
            self.edit(view, |record| {
                if let Definition::View(view) = &mut record.definition {
                    view.replaced_at = Some(time);
                }
            })?;
        }
        for id in
            self.reshaping.reshaped.clone().into_iter().filter(|id| self.current.contains(*id)).collect::<Vec<_>>()
        {
            let is_outdated = self.reshaping.outdated.contains(&id);
            self.stamp(id, |times| {
                times.reshaped = time;
                times.outdated = if is_outdated { time } else { times.outdated };
            })?;
        }
        let begins_to_retain = |entry: &&Arc<Entry>| {
            let is_new = entry.as_sink().is_none_or(|sink| sink.former.is_some()) || !self.base.contains(entry.id);
            entry.retains_history() && entry.record.times.retained.is_none() && is_new
        };
        for id in Vec::from_iter(self.written().filter(begins_to_retain).map(|entry| entry.id)) {
            self.stamp(id, |times| times.retained = Some(time))?;
        }
        Ok(())
    }

    /// It binds nothing again.
    fn stamp(&mut self, id: Id, change: impl FnOnce(&mut Times)) -> Result<()> {
        let mut entry = Entry::clone(self.current.entry(id)?);
        change(&mut entry.record.times);
        Arc::make_mut(&mut self.current).insert(Arc::new(entry));
        self.touched.insert(id);
        Ok(())
    }

    pub(crate) fn remove(&mut self, id: Id) {
        Arc::make_mut(&mut self.current).remove(id);
        self.touched.insert(id);
    }

    /// The same changes, made to a later catalog. Fails with 40001 if the changes between the two bear on them.
    pub fn rebase(&self, latest: &Arc<Catalog>) -> Result<Self> {
        if Arc::ptr_eq(&self.base, latest) {
            return Ok(self.clone());
        }
        if self.is_empty() {
            return Ok(Self::new(latest.clone()));
        }
        let same = |id: Id| self.base.get(id).map(Arc::as_ptr) == latest.get(id).map(Arc::as_ptr);
        let mut merged = Catalog::clone(latest);
        self.touched.iter().for_each(|id| merged.remove(*id));
        for id in &self.touched {
            let mut clear = same(*id) && latest.users(*id).chain(latest.tied_to(*id)).all(|user| same(user.id));
            if let Some(entry) = self.current.get(*id) {
                // A view's new definition was checked against all that is built on it, however indirectly.
                let is_replaced = |old: &Arc<Entry>| old.record.definition != entry.record.definition;
                if entry.relation.is_some() && self.base.get(*id).is_some_and(is_replaced) {
                    clear &= latest.with_users([*id]).into_iter().all(same);
                    // A materialized view's is running already, as it was planned from all that it is built on.
                    clear &=
                        entry.record.placement().is_none() || self.current.with_inputs([*id]).into_iter().all(same);
                }
                clear &= entry.record.uses().into_iter().chain(entry.record.ties()).all(same);
                clear &= merged.find(entry.record.namespace, entry.name()).is_none();
                merged.insert(entry.clone());
            }
            if !clear {
                let object = self.current.get(*id).or(self.base.get(*id)).map(|entry| entry.describe());
                let message = "could not serialize access due to a concurrent change to the catalog";
                return Err(Error::new(SqlState::SERIALIZATION_FAILURE, message)
                    .with_detail(format!("The change bears on {}.", object.unwrap_or_default()))
                    .with_hint("The transaction might succeed if retried."));
            }
        }
        Ok(Self { base: latest.clone(), current: Arc::new(merged), ..self.clone() })
    }

    /// What committing it writes. Unchanged rows cancel out.
    pub fn row_changes(&self) -> Vec<RowChange> {
        // An object's rows may show the names of those that it uses.
        let renamed = self.touched.iter().filter(|id| {
            self.base.get(**id).is_some_and(|old| {
                self.current.get(**id).is_some_and(|new| old.record != new.record || old.shape != new.shape)
                    || self.base.qualified_name(**id) != self.current.qualified_name(**id)
            })
        });
        let users = renamed.flat_map(|id| self.current.users(*id).chain(self.current.tied_to(*id)).map(|user| user.id));
        let affected: BTreeSet<Id> = users.chain(self.touched.iter().copied()).collect();
        let mut changes = Vec::new();
        for (catalog, diff) in [(&self.base, -1), (&self.current, 1)] {
            for entry in affected.iter().filter_map(|id| catalog.get(*id)) {
                if is_stored(entry) {
                    changes.push((builtin::RECORDS, encode_record(entry), diff));
                }
                builtin::list(catalog, entry, &mut |relation, row| changes.push((relation, row, diff)));
            }
        }
        changes
    }
}

fn is_stored(entry: &Entry) -> bool {
    match entry.id {
        builtin::roles::FIRST_ROLE => entry.record != builtin::roles::first_role(),
        id => !entry.is_system() || builtin::derived::FROM_MIGRATIONS.contains(&id),
    }
}

fn encode_record(entry: &Entry) -> Row {
    let json = serde_json::to_string(&entry.record).expect("a record has only string keys");
    Row::from_iter([Datum::Text(&entry.id.to_string()), Datum::Text(&json)])
}

/// The file of the secret that a row of [`builtin::RECORDS`] defines, if it defines one.
pub fn stored_secret_file(packed: &[u8]) -> Result<Option<Id>> {
    let (_, record) = decode_record(packed)?;
    Ok(if let Some(crate::Connector::Secret { file }) = record.connector() { Some(*file) } else { None })
}

pub(crate) fn decode_record(packed: &[u8]) -> Result<(Id, Record)> {
    let damaged = |why: String| Error::new(SqlState::DATA_CORRUPTED, format!("a catalog record is damaged: {why}"));
    let mut datums = row::iter(if row::is_well_formed(packed) && !row::is_error(packed) { packed } else { &[] });
    let (Some(Datum::Text(id)), Some(Datum::Text(json))) = (datums.next(), datums.next()) else {
        return Err(damaged("it is not two texts".into()));
    };
    Ok((id.parse()?, serde_json::from_str(json).map_err(|error| damaged(error.to_string()))?))
}
