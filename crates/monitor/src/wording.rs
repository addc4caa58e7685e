//! Amounts as a sentence gives them.

use std::time::Duration;

pub fn bytes(amount: u64) -> String {
    let unit = [("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)].into_iter().find(|(_, bits)| amount >> bits > 0);
    unit.map_or(format!("{amount} bytes"), |(name, bits)| {
        format!("{:.1} {name}", amount as f64 / (1u64 << bits) as f64)
    })
}

/// In whole units, rounded down.
pub fn span(length: Duration) -> String {
    let (seconds, units) = (length.as_secs(), [("days", 86_400), ("hours", 3600), ("minutes", 60)]);
    match units.into_iter().find(|(_, unit)| seconds >= 2 * unit) {
        Some((name, unit)) => format!("{} {name}", seconds / unit),
        None => format!("{seconds} second{}", if seconds == 1 { "" } else { "s" }),
    }
}
