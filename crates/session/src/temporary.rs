//! A session's temporary schema. It ends with the session, or else at the server's next start.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use freshet_catalog::ddl::Ddl;
use freshet_catalog::{Namespace, TEMPORARY_PREFIX};
use freshet_coordinator::Coordinator;
use freshet_value::{Result, SqlState};

pub struct TemporarySchema {
    pub name: String,
    coordinator: Arc<Coordinator>,
}

impl TemporarySchema {
    pub fn reserve(coordinator: Arc<Coordinator>) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self { name: format!("{TEMPORARY_PREFIX}{}", NEXT.fetch_add(1, Ordering::Relaxed)), coordinator }
    }

    pub fn remove(&self, ddl: &mut Ddl) -> Result<()> {
        ddl.drop_temporary_schemas(|name| name == self.name);
        Ok(())
    }
}

impl Drop for TemporarySchema {
    fn drop(&mut self) {
        loop {
            let catalog = self.coordinator.catalog();
            if catalog.find(Namespace::Schemas, &self.name).is_none() {
                return;
            }
            match self.coordinator.change_catalog(catalog, |ddl| self.remove(ddl)) {
                Err(error) if error.code != SqlState::SERIALIZATION_FAILURE => {
                    return tracing::warn!("{} is left until the next start: {error}", self.name);
                }
                _ => {}
            }
        }
    }
}
