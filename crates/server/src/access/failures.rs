//! The recent failed logins, which limit how fast passwords can be guessed. They are counted by the client's address,
//! so that a guesser elsewhere cannot lock a role out.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use freshet_catalog::Digest;
use freshet_value::{Error, Result, SqlState};

const WINDOW: Duration = Duration::from_secs(60);
const MAX_FOR_ONE_ROLE: usize = 10;
const MAX_FOR_ALL_ROLES: usize = 100;
/// Beyond so many, the address that failed longest ago is forgotten.
const MAX_ADDRESSES: usize = 4096;

/// Each address's failures, oldest first, with the fingerprint of the name that it gave.
#[derive(Default)]
pub struct Failures(HashMap<IpAddr, Vec<(Instant, Digest)>>);

impl Failures {
    pub fn check(&mut self, peer: IpAddr, account: &Digest, now: Instant) -> Result<()> {
        let Some(failures) = self.0.get_mut(&peer) else { return Ok(()) };
        failures.retain(|(time, _)| now.duration_since(*time) < WINDOW);
        let for_role = failures.iter().filter(|(_, tried)| tried == account).count();
        if for_role < MAX_FOR_ONE_ROLE && failures.len() < MAX_FOR_ALL_ROLES {
            return Ok(());
        }
        Err(Error::new(SqlState::CONFIGURATION_LIMIT_EXCEEDED, "too many failed logins from this address")
            .with_hint("Try again in a minute."))
    }

    pub fn add(&mut self, peer: IpAddr, account: Digest, now: Instant) {
        self.0.entry(peer).or_default().push((now, account));
        if self.0.len() > MAX_ADDRESSES {
            let quietest = self.0.iter().min_by_key(|(_, failures)| failures.last().map(|(time, _)| *time));
            if let Some((&quietest, _)) = quietest {
                self.0.remove(&quietest);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_bar_an_address_from_one_role_then_from_all_and_only_for_a_while() {
        let (mut failures, now) = (Failures::default(), Instant::now());
        let (peer, other) = (IpAddr::from([127, 0, 0, 1]), IpAddr::from([127, 0, 0, 2]));
        for count in 0..MAX_FOR_ALL_ROLES {
            let account = [(count / MAX_FOR_ONE_ROLE) as u8; 32];
            assert_eq!(failures.check(peer, &account, now), Ok(()));
            assert_eq!(failures.check(peer, &[0; 32], now).is_ok(), count < MAX_FOR_ONE_ROLE);
            failures.add(peer, account, now);
        }
        assert!(failures.check(peer, &[255; 32], now).is_err());
        assert_eq!(failures.check(other, &[0; 32], now), Ok(()));
        assert_eq!(failures.check(peer, &[0; 32], now + WINDOW), Ok(()));
    }
}
