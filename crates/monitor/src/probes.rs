//! Finding the replicas that are connected and do not answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_cluster::{Placement, Probe};
use freshet_coordinator::Coordinator;
use freshet_value::Id;

const ROUND: Duration = Duration::from_secs(3);
/// Rounds are counted, and not time, so that a server that was itself frozen blames no replica.
const SILENT_ROUNDS: u32 = 2;
/// An encrypted greeting takes several turns, so the wait for one is in growing steps.
const FIRST_PAUSE: Duration = Duration::from_millis(10);

/// An incarnation that has yet to answer.
struct Asked {
    placement: Arc<Placement>,
    probe: Option<Probe>,
    rounds: u32,
}

pub fn keep_probing(coordinator: &Coordinator) {
    let mut silent = HashMap::<Id, Asked>::new();
    while !coordinator.is_stopping() {
        let mut earlier = std::mem::take(&mut silent);
        for (id, placement) in coordinator.placements() {
            let known = earlier.remove(&id).filter(|asked| Arc::ptr_eq(&asked.placement, &placement));
            let mut asked = known.unwrap_or(Asked { placement, probe: None, rounds: 0 });
            if asked.rounds == SILENT_ROUNDS {
                coordinator.set_responsive(id, &asked.placement, false);
            }
            asked.rounds += 1;
            asked.probe = asked.probe.or_else(|| Probe::send(&asked.placement));
            silent.insert(id, asked);
        }
        let (end, mut pause) = (Instant::now() + ROUND, FIRST_PAUSE);
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            std::thread::sleep(if silent.is_empty() { left } else { pause.min(left) });
            pause *= 2;
            for (id, asked) in silent.extract_if(|_, asked| asked.probe.as_mut().is_some_and(Probe::is_answered)) {
                coordinator.set_responsive(id, &asked.placement, true);
            }
        }
    }
}
