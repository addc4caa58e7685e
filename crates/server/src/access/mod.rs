//! Who is let in. Both endpoints ask the one [`Gate`]; what a role may then do is the catalog's to say.
//!
//! A server is *open* while it listens only on loopback and `freshet` has no password. Anyone who can reach it could
//! then be a superuser, so no role needs a password unless it has one. On any other server every role needs one.

mod failures;
pub mod scram;
mod tls;

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use freshet_catalog::builtin::roles::FIRST_ROLE;
use freshet_catalog::{Catalog, DATABASE, Digest, Verifier};
use freshet_coordinator::Coordinator;
use freshet_value::{Error, Id, Result, SqlState};
use openssl::sha::Sha256;
use parking_lot::Mutex;

use self::failures::Failures;
pub use self::tls::{POSTGRESQL_ALPN, Tls};

pub struct Gate {
    pub coordinator: Arc<Coordinator>,
    pub tls: Option<Tls>,
    is_exposed: bool,
    /// Makes fingerprints that are of no use outside this process.
    key: Digest,
    failures: Mutex<Failures>,
    /// The fingerprint of each role's last right password. HTTP sends it with every request, and deriving is slow.
    accepted: Mutex<HashMap<Id, Digest>>,
}

pub enum Login {
    Free(Id),
    Guarded(Claim),
}

/// A client's word that it is some role. Until it is settled, nothing shows whether there is such a role.
pub struct Claim {
    name: String,
    peer: IpAddr,
    pub verifier: Verifier,
}

impl Gate {
    /// `exposed` is an address of the server's that is not on loopback. A `password` becomes that of `freshet`.
    pub fn new(
        coordinator: Arc<Coordinator>,
        exposed: Option<SocketAddr>,
        password: Option<&str>,
        tls: Option<Tls>,
    ) -> Result<Self> {
        password.map_or(Ok(()), |password| set_first_password(&coordinator, password))?;
        if let Some(address) = exposed {
            if verifier(&coordinator.catalog(), FIRST_ROLE).is_none() {
                let message = format!("refusing to listen on {address}, since the role {DATABASE} has no password");
                return Err(Error::new(SqlState::INVALID_AUTHORIZATION_SPECIFICATION, message)
                    .with_hint("Give it one with --password-file FILE or FRESHET_PASSWORD, or listen on 127.0.0.1."));
            }
            if tls.is_none() {
                tracing::warn!("listening on {address} without TLS; --tls-cert and --tls-key turn it on");
            }
        }
        let (failures, accepted) = Default::default();
        Ok(Self { coordinator, tls, is_exposed: exposed.is_some(), key: random()?, failures, accepted })
    }

    pub fn is_open(&self) -> bool {
        !self.is_exposed && verifier(&self.coordinator.catalog(), FIRST_ROLE).is_none()
    }

    pub fn begin_login(&self, name: &str, peer: IpAddr) -> Result<Login> {
        let catalog = self.coordinator.catalog();
        let known = catalog.role(name).ok().and_then(|role| verifier(&catalog, role.id));
        if known.is_none() && self.is_open() {
            return may_log_in(&catalog, name).map(Login::Free);
        }
        let verifier = known.cloned().unwrap_or_else(|| Verifier::decoy(&self.fingerprint(&[name])));
        Ok(Login::Guarded(Claim { name: name.into(), peer: peer.to_canonical(), verifier }))
    }

    /// Gives the role, if `is_proven` and the client has not failed too often.
    pub fn settle(&self, claim: &Claim, is_proven: impl FnOnce() -> Result<bool>) -> Result<Id> {
        let Claim { name, peer, .. } = claim;
        let account = self.fingerprint(&[name]);
        self.failures.lock().check(*peer, &account, Instant::now())?;
        let catalog = self.coordinator.catalog();
        let current = catalog.role(name).ok().and_then(|role| verifier(&catalog, role.id));
        if is_proven()? && current == Some(&claim.verifier) {
            return may_log_in(&catalog, name);
        }
        self.failures.lock().add(*peer, account, Instant::now());
        let name = &name[..name.floor_char_boundary(freshet_sql::MAX_NAME_BYTES)];
        tracing::warn!(%peer, role = ?name, "a login failed");
        Err(Error::new(SqlState::INVALID_PASSWORD, format!("password authentication failed for user \"{name}\"")))
    }

    /// A login by the password itself. It may take milliseconds of CPU.
    pub fn log_in(&self, name: &str, password: &str, peer: IpAddr) -> Result<Id> {
        let claim = match self.begin_login(name, peer)? {
            Login::Free(role) => return Ok(role),
            Login::Guarded(claim) => claim,
        };
        let offered = self.fingerprint(&[&String::from(claim.verifier.clone()), password]);
        let is_remembered = || self.accepted.lock().values().any(|accepted| *accepted == offered);
        let role = self.settle(&claim, || Ok(is_remembered() || claim.verifier.accepts_password(password)?))?;
        self.accepted.lock().insert(role, offered);
        Ok(role)
    }

    /// Changes when the role's password does. Absent if the role could not log in now.
    pub fn credentials(&self, role: Id) -> Option<Digest> {
        let catalog = self.coordinator.catalog();
        match &catalog.get(role)?.as_role().filter(|role| role.login)?.password {
            Some(verifier) => Some(self.fingerprint(&[&String::from(verifier.clone())])),
            None => self.is_open().then(Digest::default),
        }
    }

    fn fingerprint(&self, texts: &[&str]) -> Digest {
        let mut hasher = Sha256::new();
        hasher.update(&self.key);
        texts.iter().for_each(|text| hasher.update(&openssl::sha::sha256(text.as_bytes())));
        hasher.finish()
    }
}

pub fn random() -> Result<Digest> {
    let mut bytes = Digest::default();
    getrandom::fill(&mut bytes).map(|()| bytes).map_err(Error::internal)
}

fn verifier(catalog: &Catalog, role: Id) -> Option<&Verifier> {
    catalog.get(role)?.as_role()?.password.as_ref()
}

fn may_log_in(catalog: &Catalog, name: &str) -> Result<Id> {
    let refused = |message| Error::new(SqlState::INVALID_AUTHORIZATION_SPECIFICATION, message);
    let hint = format!("A new server's only user is \"{DATABASE}\".");
    let role = catalog.role(name).map_err(|error| refused(error.message.clone()).with_hint(hint))?;
    if role.as_role().is_some_and(|role| role.login) {
        return Ok(role.id);
    }
    Err(refused(format!("role \"{name}\" is not permitted to log in")))
}

fn set_first_password(coordinator: &Arc<Coordinator>, password: &str) -> Result<()> {
    let (catalog, new) = (coordinator.catalog(), Verifier::new(password)?);
    if let Some(old) = verifier(&catalog, FIRST_ROLE)
        && (*old == new || old.accepts_password(password)?)
    {
        return Ok(());
    }
    coordinator.change_catalog(catalog, |ddl| ddl.edit_role(FIRST_ROLE, |role| role.password = Some(new)))
}
