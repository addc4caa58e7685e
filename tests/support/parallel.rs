//! Spreads independent jobs over the machine's cores.

use std::sync::Mutex;
use std::thread;

/// Runs `job` on every item, and returns the results in the items' order.
pub fn in_parallel<T: Send, R: Send>(items: impl Iterator<Item = T> + Send, job: impl Fn(T) -> R + Sync) -> Vec<R> {
    let queue = Mutex::new(items.enumerate());
    let next = || queue.lock().unwrap().next();
    let results = Mutex::new(Vec::new());
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from).min(8) {
            scope.spawn(|| {
                while let Some((position, item)) = next() {
                    let result = job(item);
                    results.lock().unwrap().push((position, result));
                }
            });
        }
    });
    let mut results = results.into_inner().unwrap();
    results.sort_by_key(|(position, _)| *position);
    results.into_iter().map(|(_, result)| result).collect()
}
