//! A session's settings, which follow its transactions.

use std::sync::Arc;

use freshet_coordinator::settings::{Setting, Values};
use freshet_value::Result;

/// Cheap to clone, so that a transaction can keep what to roll back to.
#[derive(Clone)]
pub struct Variables {
    /// What RESET gives.
    initial: Arc<Values>,
    /// What a commit leaves: `current`, without SET LOCAL.
    lasting: Arc<Values>,
    current: Arc<Values>,
}

impl Variables {
    pub fn new(values: Values) -> Self {
        let initial = Arc::new(values);
        Self { lasting: initial.clone(), current: initial.clone(), initial }
    }

    /// The same `Arc` for as long as nothing is set.
    pub fn current(&self) -> &Arc<Values> {
        &self.current
    }

    /// No value is the initial one.
    pub fn set(&mut self, setting: &Setting, value: Option<&str>, local: bool) -> Result<()> {
        let value = value.unwrap_or(self.initial.get(setting));
        let changed = |values: &Values| {
            let mut values = values.clone();
            values.set(setting, value).map(|()| Arc::new(values))
        };
        let current = changed(&self.current)?;
        if !local {
            self.lasting =
                if Arc::ptr_eq(&self.lasting, &self.current) { current.clone() } else { changed(&self.lasting)? };
        }
        self.current = current;
        Ok(())
    }

    pub fn reset_all(&mut self) {
        (self.lasting, self.current) = (self.initial.clone(), self.initial.clone());
    }

    pub fn reset_all_but(&mut self, kept: &Setting) -> Result<()> {
        let before = self.clone();
        self.reset_all();
        self.set(kept, Some(before.lasting.get(kept)), false)?;
        self.set(kept, Some(before.current.get(kept)), true)
    }

    /// Keeps the values, but not their identity, on which cached plans depend.
    pub fn renew(&mut self) {
        (self.lasting, self.current) = (Arc::new(Values::clone(&self.lasting)), Arc::new(Values::clone(&self.current)));
    }

    pub fn end_transaction(&mut self) {
        self.current = self.lasting.clone();
    }
}
