//! A session's state, and what a statement may know of it.

mod control;
mod execute;
mod portal;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use freshet_catalog::{Catalog, DATABASE, SearchPath};
use freshet_coordinator::settings::{self, SETTINGS, Setting, Values};
use freshet_coordinator::{Activity, Caller, CancelKey, Coordinator, Presence, Registration};
use freshet_expr::{Context, SequenceHost, Sequences};
use freshet_value::{Error, Id, Result, Row, SqlState, TimeZone};

use self::portal::Portal;
use crate::authority::Authority;
use crate::limits::Limits;
use crate::planning::planner::Planner;
use crate::planning::prepared::Prepared;
use crate::planning::shapes::Shapes;
use crate::sequences::{Host, Taken};
use crate::temporary::TemporarySchema;
use crate::transaction::Transaction;
use crate::variables::Variables;
use crate::watch::Watch;
use crate::{Client, TransactionStatus};

pub struct Session {
    pub(crate) coordinator: Arc<Coordinator>,
    registration: Registration,
    /// The role that logged in.
    user: Id,
    variables: Variables,
    /// The values that the client was last told.
    reported: Option<Arc<Values>>,
    /// Between transactions, one that has done nothing.
    pub(crate) transaction: Transaction,
    statements: HashMap<String, Arc<Prepared>>,
    shapes: Shapes,
    portals: HashMap<String, Portal>,
    temporary: TemporarySchema,
    pub(crate) taken: Arc<parking_lot::Mutex<Taken>>,
    described: parking_lot::Mutex<Option<Described>>,
}

/// What expressions know of a session, for as long as its catalog and its settings last.
struct Described {
    catalog: Arc<Catalog>,
    settings: Arc<Values>,
    session: Arc<freshet_expr::Session>,
}

impl Session {
    /// `startup` holds the database and any settings.
    pub fn open(coordinator: Arc<Coordinator>, caller: Caller, startup: &[(String, String)]) -> Result<Self> {
        let (catalog, user) = (coordinator.catalog(), caller.user);
        let (mut values, role) = (coordinator.system_settings(&catalog)?, catalog.entry(user)?);
        values.describe_user(role.name(), catalog.rights(user).is_superuser());
        let defaults = role.as_role().into_iter().flat_map(|role| &role.settings);
        for (name, value) in defaults.chain(startup.iter().map(|(name, value)| (name, value))) {
            values.set(settings::find_for_session(name)?, value)?;
        }
        catalog
            .database(&values.database)
            .map_err(|it| it.with_hint(format!("The first database is \"{DATABASE}\".")))?;
        let variables = Variables::new(values);
        let registration = coordinator.sessions.register(caller, variables.current().clone())?;
        let locks = freshet_coordinator::HeldLocks::new(coordinator.locks.clone(), registration.key.process);
        let session = Self {
            user,
            registration,
            temporary: TemporarySchema::reserve(coordinator.clone()),
            transaction: Transaction::new(coordinator.clone(), catalog, variables.clone(), locks),
            coordinator,
            variables,
            reported: None,
            described: Default::default(),
            taken: Arc::default(),
            statements: HashMap::default(),
            shapes: Default::default(),
            portals: HashMap::default(),
        };
        session.authority().chosen_role().map(|_| session)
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
    pub(crate) fn shown(&self, setting: &Setting) -> String {
        let system = setting.system.then(|| self.coordinator.system_settings(self.transaction.catalog()).ok());
        system.flatten().as_ref().unwrap_or(self.settings()).get(setting).to_owned()
    }

    pub(crate) fn settings(&self) -> &Arc<Values> {
        self.variables.current()
    }

    pub(crate) fn presence(&self) -> &Presence {
        &self.registration
    }

    pub(crate) fn authority(&self) -> Authority<'_> {
        Authority::new(self.user, self.settings(), &self.transaction)
    }

    pub(crate) fn limits(&self) -> Limits {
        Limits::new(self.registration.presence.clone(), self.settings().timeout)
    }

    /// Begins a statement, and shows it to other sessions.
    fn watch<'a>(&self, client: &'a mut dyn Client, text: Option<Arc<str>>) -> Watch<'a> {
        let (limits, settings) = (self.limits(), self.settings().clone());
        let statement = text.clone().map(|text| (text, limits.began));
        *self.registration.activity.lock() = Activity {
            state: "active",
            settings: settings.clone(),
            statement,
            transaction_began: self.transaction.began,
        };
        Watch::new(client, limits, settings, text)
    }

    pub(crate) fn planner(&self) -> Planner<'_> {
        Planner::new(self.authority(), self.settings(), &self.transaction)
    }

    pub(crate) fn names(&self) -> SearchPath<'_> {
        SearchPath {
            catalog: self.transaction.catalog(),
            database: &self.settings().database,
            schemas: &self.settings().search_path,
            temporary_schema: &self.temporary.name,
            role: self.authority().role(),
        }
    }

    /// What expressions may read. Describing the session costs something, so it is done only `with_session`.
    pub(crate) fn context(&self, parameters: Row, with_session: bool) -> Context {
        let describe = || {
            Arc::new(freshet_expr::Session {
                user: self.transaction.catalog().name(self.authority().role()).into(),
                session_user: self.transaction.catalog().name(self.user).into(),
                database: self.settings().database.clone(),
                schemas: self.names().existing().map(|schema| schema.name().to_owned()).collect(),
                backend_pid: self.registration.key.process,
                settings: SETTINGS.iter().map(|it| (it.name.to_lowercase(), self.shown(it))).collect(),
                ..Default::default()
            })
        };
        let (catalog, settings, mut described) = (self.transaction.catalog(), self.settings(), self.described.lock());
        let session = with_session.then(|| {
            described.take_if(|it| !Arc::ptr_eq(&it.catalog, catalog) || !Arc::ptr_eq(&it.settings, settings));
            let new = || Described { catalog: catalog.clone(), settings: settings.clone(), session: describe() };
            described.get_or_insert_with(new).session.clone()
        });
        let session = session.unwrap_or_default();
        Context {
            zone: self.time_zone().clone(),
            now: self.transaction.began.unwrap_or(0),
            mz_now: None,
            parameters: parameters.into(),
            sequences: Sequences(with_session.then(|| Arc::new(Host::new(self)) as Arc<dyn SequenceHost>)),
            session,
        }
    }

    pub(crate) fn check_writable(&self, command: &str) -> Result<()> {
        if self.settings().read_only {
            let message = format!("cannot execute {command} in a read-only transaction");
            return Err(Error::new(SqlState::READ_ONLY_SQL_TRANSACTION, message));
        }
        Ok(())
    }
}
