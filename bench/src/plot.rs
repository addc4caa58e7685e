//! Draws a table of results as bars: how many times as fast as its peer Freshet is, wherever that has a goal.

use std::fmt::Write;

/// The other figures are beside Freshet itself, or beside a part of the work alone.
const PEERS: [&str; 5] = ["differential", "dbsp", "Flink", "PostgreSQL", "DuckDB"];
const TICKS: [f64; 7] = [0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0];
/// In pixels: the height of a row, where a bar starts, and how far a factor of ten is.
const ROW: usize = 22;
const LEVEL: f64 = 650.0;
const DECADE: f64 = 100.0;

struct Bar {
    label: String,
    speed: f64,
    is_missed: bool,
}

impl Bar {
    /// Nothing unless the line is a row as [`crate::figure`] writes it, of a time or a rate.
    fn of(line: &str) -> Option<Self> {
        let ["", benchmark, figure, ours, beside, result, goal, ""] =
            Vec::from_iter(line.split('|').map(str::trim))[..]
        else {
            return None;
        };
        let (peer, _) = beside.split_once(':').filter(|_| !goal.is_empty() && ours.ends_with('s'))?;
        PEERS.iter().find(|name| peer.starts_with(*name))?;
        let ratio: f64 = result.split_once('x')?.0.parse().ok()?;
        let speed = if ours.ends_with("/s") || result.contains("as fast") { ratio } else { 1.0 / ratio };
        let label = format!("{}: {figure} / {peer}", benchmark.trim_matches('`'));
        Some(Self {
            label: label.replace('&', "&amp;").replace('<', "&lt;"),
            speed,
            is_missed: goal.contains("missed"),
        })
    }
}

/// An SVG image of the rows in `text`.
pub fn draw(text: &str) -> Result<String, std::fmt::Error> {
    let (bars, place) = (Vec::from_iter(text.lines().filter_map(Bar::of)), |speed: f64| LEVEL + DECADE * speed.log10());
    let (bottom, mut image) = (ROW * (bars.len() + 2), String::new());
    let size = format!(r#"width="960" height="{}" font-family="sans-serif" font-size="13""#, bottom + 2 * ROW);
    writeln!(image, r#"<svg xmlns="http://www.w3.org/2000/svg" {size}>"#)?;
    writeln!(image, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
    let title = "Speed against a peer (higher is better). Orange bars miss their goal.";
    writeln!(image, r#"<text x="480" y="{ROW}" text-anchor="middle" font-weight="bold">{title}</text>"#)?;
    for tick in TICKS {
        let (x, colour) = (place(tick), if tick == 1.0 { "black" } else { "gainsboro" });
        writeln!(image, r#"<path d="M{x:.0} {}V{bottom}" stroke="{colour}"/>"#, 2 * ROW)?;
        writeln!(image, r#"<text x="{x:.0}" y="{}" text-anchor="middle">{tick}x</text>"#, bottom + ROW)?;
    }
    for (row, Bar { label, speed, is_missed }) in (2..).zip(bars) {
        let (y, end, colour) = (ROW * row + ROW / 2, place(speed), if is_missed { "darkorange" } else { "steelblue" });
        let digits = if speed < 10.0 { 2 } else { 0 };
        writeln!(image, r#"<text x="{}" y="{}" text-anchor="end">{label}</text>"#, place(TICKS[0]) - 10.0, y + 4)?;
        writeln!(image, r#"<path d="M{LEVEL} {y}H{end:.0}" stroke="{colour}" stroke-width="14"/>"#)?;
        writeln!(image, r#"<text x="{:.0}" y="{}">{speed:.digits$}x</text>"#, end.max(LEVEL) + 6.0, y + 4)?;
    }
    Ok(image + "</svg>\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::figure::{Figure, Unit};

    #[test]
    fn every_bar_reads_the_same_way() {
        let speed = |figure: Figure| Bar::of(&format!("| `name` {figure}")).map(|bar| (bar.speed, bar.is_missed));
        let (time, rate) = (|| Figure::new("a", Unit::Seconds, &[2.0]), Figure::new("a", Unit::PerSecond, &[2.0]));
        assert_eq!(speed(time().beside("dbsp", &[8.0]).at_most(1.0)), Some((4.0, false)));
        assert_eq!(speed(time().faster_than("dbsp", &[8.0]).at_least(5.0)), Some((4.0, true)));
        assert_eq!(speed(rate.beside("dbsp", &[8.0]).at_least(1.0)), Some((0.25, true)));
        assert_eq!(speed(time().beside("a tenth", &[8.0]).at_most(1.0)), None);
    }

    #[test]
    fn the_manual_has_the_plot_of_its_table() {
        let plot = draw(include_str!("../../docs/performance.md")).unwrap();
        let remedy = "run ./x bench --plot < docs/performance.md > docs/performance.svg";
        assert!(plot == include_str!("../../docs/performance.svg"), "{remedy}");
    }
}
