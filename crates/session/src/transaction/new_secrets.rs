//! A secret's text is stored before its transaction commits, and must not outlast one that does not.

use std::collections::BTreeMap;

use freshet_catalog::Draft;
use freshet_store::Secrets;
use freshet_value::Id;

/// The files that a transaction has written. Dropping it removes those that were not kept.
#[derive(Default)]
pub struct NewSecrets(BTreeMap<Id, Secrets>);

impl NewSecrets {
    /// Takes charge of the files that `draft` has added.
    pub fn note(&mut self, draft: &Draft, secrets: &Secrets) {
        for entry in draft.written() {
            let former = draft.base().get(entry.id).and_then(|it| it.secret_file());
            self.0.extend(entry.secret_file().filter(|file| Some(*file) != former).map(|file| (file, secrets.clone())));
        }
    }

    /// Takes out those that `draft` still names.
    pub fn take_named(&mut self, draft: &Draft) -> Self {
        Self(draft.written().filter_map(|entry| self.0.remove_entry(&entry.secret_file()?)).collect())
    }

    pub fn keep(mut self) {
        self.0.clear();
    }
}

impl Drop for NewSecrets {
    fn drop(&mut self) {
        for (file, secrets) in &self.0 {
            if let Err(error) = secrets.remove(*file) {
                tracing::warn!("the text of a secret that was rolled back is left until the next start: {error}");
            }
        }
    }
}
