use std::collections::BTreeMap;

use fastrand::Rng;
use freshet_expr::{Context, Frame, FrameBound, FrameExclusion, FrameUnits, Scalar, SortKey, WindowCall, resolve};
use freshet_value::{Arena, Datum, Timestamp, Type, key};

use super::*;
use crate::arrangement::{Batch, Lookup};

/// An order key, a number to sum, and a diff.
type Update = (i64, i64, Diff);
type Counts = BTreeMap<Vec<u8>, Diff>;

fn call(name: &str, frame: Frame) -> WindowCall {
    let arity = usize::from(!name.contains("rank") && name != "row_number");
    let function = resolve::window(name, &vec![Type::Int4; arity]).unwrap().function;
    WindowCall { function, arguments: vec![Scalar::Column(1); arity], filter: None, frame }
}

fn frame(units: FrameUnits, bounds: [Option<i64>; 2], exclusion: FrameExclusion) -> Frame {
    let [start, end] = bounds.map(|offset| match offset {
        None => FrameBound::UnboundedPreceding,
        Some(0) => FrameBound::CurrentRow,
        Some(rows @ ..0) => FrameBound::Preceding(Scalar::literal(Datum::Int(-rows))),
        Some(rows) => FrameBound::Following(Scalar::literal(Datum::Int(rows))),
    });
    Frame::new(units, start, end, exclusion, &[Type::Int4]).unwrap()
}

fn window(calls: Vec<WindowCall>) -> Window {
    let order = vec![SortKey { value: Scalar::Column(0), order: Order::ASCENDING }];
    Window { partition: Vec::new(), order, ties: Vec::new(), calls }
}

fn any_call(random: &mut Rng) -> WindowCall {
    use FrameExclusion::*;
    let names = [
        "sum",
        "sum",
        "count",
        "avg",
        "max",
        "min",
        "lag",
        "lead",
        "row_number",
        "rank",
        "dense_rank",
        "first_value",
        "last_value",
    ];
    let (start, units) = (random.i64(-4..3), random.choice([FrameUnits::Rows, FrameUnits::Range]).unwrap());
    let bounds = [random.bool().then_some(start), Some(start + random.i64(0..5))];
    let exclusion = random.choice([NoOthers, NoOthers, NoOthers, CurrentRow, Group, Ties]).unwrap();
    call(random.choice(names).unwrap(), frame(units, bounds, exclusion))
}

fn batch(updates: &[Update]) -> Batch {
    let mut chunk = Rows::default();
    for &(place, number, diff) in updates {
        let mut value = Vec::new();
        key::push(&mut value, Datum::Int(place), Order::ASCENDING);
        value.extend(row::pack([place, number].map(Datum::Int)));
        chunk.push_keyed(&[], &value, diff);
    }
    Batch::sort(&[chunk], Timestamp::MIN)
}

fn add(rows: &mut Counts, row: &[u8], diff: Diff) {
    let count = rows.remove(row).unwrap_or(0) + diff;
    rows.extend((count != 0).then(|| (row.to_vec(), count)));
}

/// One partition, and the sum of what has been given for it.
#[derive(Default)]
struct Maintained {
    values: Vec<Batch>,
    checkpoints: Vec<Batch>,
    output: Counts,
    /// What the last change unpacked, which tells how many rows it read.
    arena_bytes: usize,
}

impl Maintained {
    /// Gives how many rows were evaluated.
    fn change(&mut self, window: &Window, changes: &[Update], knows_changes: bool) -> usize {
        let open = |batches: &[Batch]| {
            let mut lookup = Lookup::new(batches.to_vec().into(), Timestamp::MAX);
            lookup.find(&[]);
            lookup.values
        };
        let (old, old_checkpoints) = (open(&self.values), open(&self.checkpoints));
        self.values.push(batch(changes));
        let (new, changes) = (open(&self.values), knows_changes.then(|| open(&[batch(changes)])));
        let (neighbourhood, context, arena) = (Neighbourhood::new(window).unwrap(), Context::default(), Arena::new());
        let (mut next, mut evaluated) = (Some(Bookmark::default()), 0);
        while let Some(bookmark) = next {
            let (checkpoints, mut out) = (open(&self.checkpoints), Evaluated::default());
            let versions = [(&old, &old_checkpoints), (&new, &checkpoints)].map(|(values, checkpoints)| Version {
                values,
                checkpoints: neighbourhood.has_checkpoints().then_some(checkpoints),
            });
            next = neighbourhood.next_stretch(
                versions,
                changes.as_ref(),
                &bookmark,
                &Env::new(&context, &arena),
                &mut out,
            );
            out.rows[0].negate();
            out.checkpoints[0].negate();
            out.rows.iter().flat_map(Rows::iter).for_each(|(row, diff)| add(&mut self.output, row, diff));
            self.checkpoints.push(Batch::sort(&out.checkpoints, Timestamp::MIN));
            evaluated += out.rows.iter().map(Rows::len).sum::<usize>();
        }
        self.arena_bytes = arena.allocated_bytes();
        evaluated
    }
}

fn of_whole_partition(window: &Window, updates: &[Update]) -> Counts {
    let (batch, mut output) = (batch(updates), Counts::new());
    let row = |update| (after_key(batch.value(update), &[Order::ASCENDING]), batch.diff(update));
    let mut emit = |row: &[u8], count| {
        add(&mut output, row, count);
        Ok(())
    };
    let rows = Vec::from_iter((0..batch.len()).map(row));
    window.evaluate(&rows, &Env::new(&Context::default(), &Arena::new()), &mut emit).unwrap();
    output
}

#[test]
fn stretches_agree_with_whole_partitions() {
    for seed in 0..600 {
        let mut random = Rng::with_seed(seed);
        let window = window((0..random.usize(1..3)).map(|_| any_call(&mut random)).collect());
        if window.reach().is_none() {
            continue;
        }
        // The long ones are cut in pieces.
        let (length, peers) = (if seed < 3 { 3000 } else { random.usize(1..150) }, random.i64(1..4));
        let (mut counts, mut all, mut maintained) = (vec![0; length], Vec::new(), Maintained::default());
        for round in 0..3 {
            let (rarity, mut changes) = (if round == 0 { 1 } else { random.usize(1..80) }, Vec::new());
            for (index, count) in (0..).zip(&mut counts).filter(|_| random.usize(..rarity) == 0).collect::<Vec<_>>() {
                let other = random.choice([0, 0, 1, 1, 1, 2, 9]).unwrap();
                changes.push((index / peers, index * 37 % 101, other - std::mem::replace(count, other)));
            }
            maintained.change(&window, &changes, seed % 4 != 0);
            all.extend(changes);
            assert!(maintained.output == of_whole_partition(&window, &all), "seed {seed}, round {round}");
        }
    }
}

fn evaluated(window: &Window, length: i64, copies: Diff, changes: &[Update]) -> usize {
    let mut maintained = Maintained::default();
    maintained.change(window, &Vec::from_iter((0..length).map(|place| (place, place, copies))), false);
    maintained.change(window, changes, true)
}

#[test]
fn the_rows_evaluated_do_not_depend_on_the_size_of_the_partition() {
    let moving_sum = window(vec![call("sum", frame(FrameUnits::Rows, [Some(-2), Some(1)], Default::default()))]);
    let two_changes = |length, copies| evaluated(&moving_sum, length, copies, &[(10, 10, -1), (length - 10, 0, 1)]);
    // Each change, with one row before it and three after, in both versions.
    assert_eq!([two_changes(100, 1), two_changes(5000, 1)], [18, 18]);
    assert_eq!(two_changes(100, 1 << 40), two_changes(100, 10));

    let recent = frame(FrameUnits::Range, [Some(-10), Some(0)], Default::default());
    let running = ["sum", "row_number", "rank", "lag"].map(|name| call(name, Frame::default()));
    let running = window([&running[..], &[call("avg", recent)]].concat());
    assert_eq!(evaluated(&running, 5000, 1, &[(5000, 1, 1)]), 1);
    let running_max = window(vec![call("max", Frame::default())]);
    assert!(evaluated(&running_max, 5000, 1, &[(10, 30, 1)]) < 100);
}

fn recent_sum(bounds: [Option<i64>; 2]) -> Window {
    window(vec![call("sum", frame(FrameUnits::Range, bounds, Default::default()))])
}

#[test]
fn a_row_that_is_appended_does_not_read_the_frame_of_a_sum() {
    let read = |window: Window| {
        let (mut maintained, mut all) = (Maintained::default(), Vec::from_iter((0..5000).map(|it| (it, it % 7, 1))));
        maintained.change(&window, &all, false);
        all.push((5000, 1, 1));
        assert_eq!(maintained.change(&window, &all[5000..], true), 1);
        assert!(maintained.output == of_whole_partition(&window, &all));
        maintained.arena_bytes
    };
    let whole_frame =
        read(window(vec![call("max", frame(FrameUnits::Range, [Some(-4000), Some(0)], Default::default()))]));
    for bounds in [[Some(-4000), Some(0)], [Some(-4000), Some(-2000)], [None, Some(-4000)]] {
        assert!(read(recent_sum(bounds)) < whole_frame / 8, "{bounds:?}");
    }
}

#[test]
fn a_change_ends_with_its_frame_though_that_takes_several_stretches() {
    let rows = evaluated(&recent_sum([Some(-5000), Some(0)]), 15_000, 1, &[(0, 0, -1)]);
    assert!((10_000..10_100).contains(&rows), "{rows}");
}
