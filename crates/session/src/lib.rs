//! One client's conversation: its settings, its transaction, and its statements and portals.
//!
//! A statement is [`compile`]d against the transaction's catalog, then [`execute`]d, which gives a tag or a
//! [`stream`] of rows. Both protocols go through a [`portal`].

mod analyze;
mod catch_up;
mod client;
mod compile;
mod control;
mod costs;
mod definition;
mod execute;
mod explain;
mod extents;
mod internal;
mod introspection;
mod limits;
mod load;
mod local;
mod locking;
mod new_secrets;
mod others;
mod placement;
mod portal;
mod prepared;
mod read_set;
mod rewrite;
mod role;
mod select;
mod shapes;
mod stream;
mod subscribe;
mod table_writer;
mod temporary;
mod transaction;
mod upsert;
mod variables;
mod watch;
mod write;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use freshet_catalog::DATABASE;
use freshet_coordinator::settings::{self, SETTINGS, Setting, Values};
use freshet_coordinator::{Activity, Caller, Coordinator, Registration};
use freshet_value::{Column, Error, Id, Result, SqlState, TimeZone, Type};

use self::portal::Portal;
use self::prepared::Prepared;
use self::temporary::TemporarySchema;
use self::transaction::Transaction;
use self::variables::Variables;
pub use client::{Client, Format, Notice};

pub use freshet_coordinator::CancelKey;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStatus {
    Idle,
    Open,
    Failed,
}

/// What a statement takes and gives.
#[derive(Debug, Default, PartialEq)]
pub struct Description {
    pub parameters: Vec<Type>,
    pub columns: Option<Vec<Column>>,
}

pub struct Session {
    coordinator: Arc<Coordinator>,
    registration: Registration,
    /// The role that logged in.
    user: Id,
    variables: Variables,
    /// The values that the client was last told.
    reported: Option<Arc<Values>>,
    /// Between transactions, one that has done nothing.
    transaction: Transaction,
    statements: HashMap<String, Arc<Prepared>>,
    shapes: shapes::Shapes,
    portals: HashMap<String, Portal>,
    temporary: TemporarySchema,
    described: parking_lot::Mutex<Option<select::Described>>,
}

impl Session {
    /// `startup` holds the database and any settings.
    pub fn open(coordinator: Arc<Coordinator>, caller: Caller, startup: &[(String, String)]) -> Result<Self> {
        let (catalog, user) = (coordinator.catalog(), caller.user);
        let (mut values, role) = (coordinator.system_settings(&catalog)?, catalog.entry(user)?);
        values.describe_user(role.name(), catalog.rights(user).is_superuser());
        let defaults = role.as_role().into_iter().flat_map(|role| &role.settings);
        for (name, value) in defaults.chain(startup.iter().map(|(name, value)| (name, value))) {
            match name.as_str() {
                "database" if value != DATABASE => {
                    let message = format!("database \"{value}\" does not exist");
                    return Err(Error::new(SqlState::INVALID_CATALOG_NAME, message)
                        .with_hint(format!("The only database is \"{DATABASE}\".")));
                }
                _ => values.set(settings::find_for_session(name)?, value)?,
            }
        }
        let variables = Variables::new(values);
        let registration = coordinator.sessions.register(caller, variables.current().clone())?;
        let locks = freshet_coordinator::HeldLocks::new(coordinator.locks.clone(), registration.key.process);
        let session = Self {
            user,
            registration,
            temporary: TemporarySchema::reserve(coordinator.clone()),
            transaction: Transaction::new(catalog, variables.clone(), locks),
            coordinator,
            variables,
            reported: None,
            described: Default::default(),
            statements: HashMap::new(),
            shapes: Default::default(),
            portals: HashMap::new(),
        };
        session.chosen_role().map(|_| session)
    }

    pub fn cancel_key(&self) -> CancelKey {
        self.registration.key
    }

    /// To be called when the session begins to wait for its client's next request.
    pub fn rest(&self) -> TransactionStatus {
        let status = self.transaction.status;
        let state = if status == TransactionStatus::Idle { "idle" } else { "idle in transaction" };
        *self.registration.activity.lock() = Activity {
            state,
            settings: self.settings().clone(),
            statement: None,
            transaction_began: self.transaction.began,
        };
        status
    }

    /// How long the session may now wait for its client's next request, and the error that ends it after that.
    pub fn idle_limit(&self) -> Option<(Duration, Error)> {
        let settings = self.settings();
        let (limit, code, kind) = if self.transaction.status == TransactionStatus::Idle {
            (settings.idle_timeout?, SqlState::IDLE_SESSION_TIMEOUT, "idle-session")
        } else {
            (
                settings.idle_in_transaction_timeout?,
                SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT,
                "idle-in-transaction",
            )
        };
        Some((limit, Error::new(code, format!("terminating connection due to {kind} timeout"))))
    }

    /// Fails once another session has terminated this one.
    pub fn check_alive(&self) -> Result<()> {
        self.registration.check_alive()
    }

    pub fn cluster(&self) -> &str {
        &self.settings().cluster
    }

    pub fn time_zone(&self) -> &TimeZone {
        &self.settings().zone
    }

    /// The reported settings that changed since the last call; all of them at first.
    pub fn changed_settings(&mut self) -> Vec<(&'static str, String)> {
        let now = self.variables.current();
        if self.reported.as_ref().is_some_and(|reported| Arc::ptr_eq(reported, now)) {
            return Vec::new();
        }
        let before = self.reported.replace(now.clone());
        let changed = SETTINGS
            .iter()
            .filter(|it| it.reported && before.as_ref().is_none_or(|before| before.get(it) != now.get(it)));
        changed.map(|setting| (setting.name, now.get(setting).to_owned())).collect()
    }

    /// What SHOW gives. A setting of the system is as the transaction's catalog has it.
    fn shown(&self, setting: &Setting) -> String {
        let system = setting.system.then(|| self.coordinator.system_settings(self.transaction.catalog()).ok());
        system.flatten().as_ref().unwrap_or(self.settings()).get(setting).to_owned()
    }

    fn settings(&self) -> &Arc<Values> {
        self.variables.current()
    }
}
