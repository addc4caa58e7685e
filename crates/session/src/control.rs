//! The statements that steer the session itself: transactions, savepoints and settings.

use freshet_coordinator::settings;
use freshet_sql::ast::{Discard, Identifier, Transaction, TransactionModes};
use freshet_value::{Error, Result, SqlState};

use crate::transaction::Savepoint;
use crate::watch::Watch;
use crate::{Session, TransactionStatus};

const MAX_SAVEPOINTS: usize = 10_000;

impl Session {
    pub(crate) fn control_transaction(&mut self, statement: &Transaction, watch: &mut Watch) -> Result<&'static str> {
        let status = self.transaction.status;
        match statement {
            Transaction::Begin(modes) | Transaction::Start(modes) => {
                if status == TransactionStatus::Open {
                    watch.warn(SqlState::ACTIVE_SQL_TRANSACTION, "there is already a transaction in progress")?;
                }
                self.set_modes(*modes, true)?;
                (self.transaction.status, self.transaction.lone) = (TransactionStatus::Open, false);
                Ok(if matches!(statement, Transaction::Begin(_)) { "BEGIN" } else { "START TRANSACTION" })
            }
            Transaction::Commit | Transaction::Rollback => {
                if status == TransactionStatus::Idle {
                    watch.warn(SqlState::NO_ACTIVE_SQL_TRANSACTION, "there is no transaction in progress")?;
                }
                if *statement == Transaction::Commit && status != TransactionStatus::Failed {
                    return self.commit(false, watch).map(|()| "COMMIT");
                }
                self.rollback();
                Ok("ROLLBACK")
            }
            Transaction::Savepoint(name) => {
                self.require_block("SAVEPOINT")?;
                if self.transaction.savepoints.len() == MAX_SAVEPOINTS {
                    let message = format!("a transaction can have at most {MAX_SAVEPOINTS} savepoints");
                    return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message));
                }
                let (changes, variables) = (self.transaction.changes.clone(), self.variables.clone());
                self.transaction.savepoints.push(Savepoint {
                    name: name.text.clone(),
                    changes,
                    variables,
                    locks: self.transaction.locks.count(),
                });
                Ok("SAVEPOINT")
            }
            Transaction::Release(name) => {
                let place = self.savepoint("RELEASE SAVEPOINT", name)?;
                self.transaction.savepoints.truncate(place);
                Ok("RELEASE")
            }
            Transaction::RollbackTo(name) => {
                let place = self.savepoint("ROLLBACK TO SAVEPOINT", name)?;
                self.transaction.savepoints.truncate(place + 1);
                let Savepoint { changes, variables, locks, .. } = &self.transaction.savepoints[place];
                self.transaction.locks.truncate(*locks);
                let mut changes = changes.clone();
                changes.draft = changes.draft.rebase(self.transaction.changes.draft.base())?;
                (self.variables, self.transaction.changes) = (variables.clone(), changes);
                self.transaction.status = TransactionStatus::Open;
                Ok("ROLLBACK")
            }
            Transaction::SetModes(modes) => self.set_modes(*modes, true).map(|()| "SET"),
            Transaction::SetDefaultModes(modes) => self.set_modes(*modes, false).map(|()| "SET"),
        }
    }

    /// No value is the session's first.
    pub(crate) fn set(&mut self, name: &Identifier, value: Option<&str>, local: bool, watch: &mut Watch) -> Result<()> {
        if local && self.transaction.lone {
            watch.warn(SqlState::NO_ACTIVE_SQL_TRANSACTION, "SET LOCAL can only be used in transaction blocks")?;
        }
        let setting = settings::find_for_session(&name.text)?;
        self.variables.set(setting, value, local)?;
        if setting.name == "role" {
            self.chosen_role()?;
        }
        if setting.name == "cluster"
            && self.settings().warns_of_missing_cluster
            && let Err(unknown) = self.transaction.catalog().cluster(&self.settings().cluster)
        {
            // It may be about to be created.
            watch.notice(unknown)?;
        }
        Ok(())
    }

    /// The role is kept, so that a script that tidies its settings does not gain rights.
    pub(crate) fn reset_all(&mut self) -> Result<()> {
        self.variables.reset_all_but(settings::find("role")?)
    }

    pub(crate) fn discard(&mut self, what: Discard) -> Result<&'static str> {
        Ok(match what {
            Discard::All if self.transaction.status != TransactionStatus::Idle => {
                return Err(Error::new(
                    SqlState::ACTIVE_SQL_TRANSACTION,
                    "DISCARD ALL cannot run inside a transaction block",
                ));
            }
            Discard::All => {
                self.statements.clear();
                self.portals.clear();
                self.variables.reset_all();
                self.discard_temporary()?;
                "DISCARD ALL"
            }
            Discard::Plans => {
                self.variables.renew();
                "DISCARD PLANS"
            }
            // A session caches none.
            Discard::Sequences => "DISCARD SEQUENCES",
            Discard::Temporary => self.discard_temporary().map(|()| "DISCARD TEMP")?,
        })
    }

    pub(crate) fn require_block(&self, command: &str) -> Result<()> {
        if self.transaction.status == TransactionStatus::Idle {
            let message = format!("{command} can only be used in transaction blocks");
            return Err(Error::new(SqlState::NO_ACTIVE_SQL_TRANSACTION, message));
        }
        Ok(())
    }

    fn set_modes(&mut self, modes: TransactionModes, local: bool) -> Result<()> {
        let read_only = modes.read_only.map(|read_only| if read_only { "on" } else { "off" });
        for (name, value) in [("transaction_isolation", modes.isolation), ("transaction_read_only", read_only)] {
            if value.is_some() {
                self.variables.set(settings::find(name)?, value, local)?;
            }
        }
        Ok(())
    }

    fn savepoint(&self, command: &str, name: &Identifier) -> Result<usize> {
        self.require_block(command)?;
        self.transaction.savepoints.iter().rposition(|savepoint| savepoint.name == name.text).ok_or_else(|| {
            Error::new(SqlState::INVALID_SAVEPOINT_SPECIFICATION, format!("savepoint \"{}\" does not exist", name.text))
        })
    }
}
