//! The one timely operator. Each of ours is an [`Operator`] inside it, and sees no capability and no generic type.

use std::rc::Rc;
use std::time::Instant;

use freshet_batch::Batch;
use freshet_expr::{Bindings, Env, Evaluator};
use freshet_value::{Arena, Result};
use timely::Accountable;
use timely::communication::{Pull, Push};
use timely::dataflow::channels::pact::{DistributorPact, Pipeline};
use timely::dataflow::channels::pushers::exchange::Distributor;
use timely::dataflow::channels::{ContainerBytes, Message, Stamp};
use timely::dataflow::operators::Capability;
use timely::dataflow::operators::generic::InputHandleCore;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::progress::operate::FrontierInterest;
use timely::scheduling::Activator;

use super::inbox::Inbox;
use super::output::{Output, Parcel};
use super::shard::Shard;
use super::time::{PackedTime, Time};

/// The rows that an operator handles before it lets others run.
pub const TURN_FUEL: usize = 8192;
const WORD_BYTES: usize = size_of::<u64>();

pub type Scope<'scope> = timely::dataflow::Scope<'scope, PackedTime>;
pub type Stream<'scope> = timely::dataflow::Stream<'scope, PackedTime, Parcel>;

pub trait Operator {
    /// Works until there is nothing more to do or the fuel is gone; in that case it soon gets another turn. It may
    /// emit at or after the time of any input that it takes, and at or after what it last [`held`](Self::held).
    ///
    /// What a row causes is an error in the output. An `Err` is a failure of the whole dataflow.
    fn run(&mut self, turn: &mut Turn) -> Result<()>;

    /// The earliest time at which it may emit without taking more input.
    fn held(&self) -> Option<Time> {
        None
    }

    fn role(&self) -> Role {
        Role::Waits
    }

    /// Puts all its state in its traces, which are about to be saved. Returns false if it needs another turn.
    fn flush(&mut self, _: &mut Fuel) -> bool {
        true
    }
}

/// When an operator gets a turn, besides when input comes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Never.
    Streams,
    /// When the frontier moves while it has something to emit.
    Waits,
    /// Whenever the frontier moves. It emits nothing.
    Sink,
}

pub struct Turn<'a> {
    /// No more input will come before this time.
    pub frontier: Time,
    pub inbox: &'a mut Inbox,
    pub output: &'a mut Output,
    pub scratch: Scratch<'a>,
    pub fuel: Fuel,
    pub activator: &'a Activator,
}

impl Turn<'_> {
    /// Puts out what `evaluator` makes of a batch.
    pub fn evaluate(&mut self, evaluator: &Evaluator, batch: Batch) {
        let mut evaluation = evaluator.start(batch, self.scratch.bindings);
        while let Some(result) = evaluator.resume(&mut evaluation, self.scratch.bindings) {
            self.output.result(result);
        }
    }

    /// All input before this time has been taken.
    pub fn taken(&self) -> Time {
        self.inbox.earliest().map_or(self.frontier, |waiting| waiting.min(self.frontier))
    }
}

pub struct Fuel(usize);

impl Fuel {
    #[inline]
    pub fn remains(&self) -> bool {
        self.0 > 0
    }

    #[inline]
    pub fn spend(&mut self, rows: usize) {
        self.0 = self.0.saturating_sub(rows);
    }
}

/// Room to evaluate expressions in.
pub struct Scratch<'a> {
    pub bindings: Bindings<'a>,
    arena: Arena,
}

impl Scratch<'_> {
    /// An environment for one row.
    #[inline]
    pub fn env(&mut self) -> Env<'_> {
        self.bindings.env(&mut self.arena)
    }
}

/// Changing rows: the union of some streams.
#[derive(Clone, Default)]
pub struct Collection<'scope> {
    pub streams: Vec<Stream<'scope>>,
    /// Whether the rows were routed, and are to be delivered to the workers that they are addressed to.
    pub is_routed: bool,
}

/// Moves what an input has to the inbox, keeps a capability for it, and returns the number of rows.
type Receiver = Box<dyn FnMut(&mut Inbox, &mut Option<Capability<PackedTime>>) -> usize>;

/// Adds an operator to a dataflow. Each of `inputs` comes to the port that has its position.
pub fn install<'scope>(
    scope: Scope<'scope>,
    shard: &Rc<Shard>,
    name: &str,
    inputs: Vec<Collection<'scope>>,
    mut operator: Box<dyn Operator>,
) -> Collection<'scope> {
    let mut builder = OperatorBuilder::new(name.to_owned(), scope);
    let (mut sender, stream) = builder.new_output::<Parcel>();
    let interest = match operator.role() {
        Role::Streams => FrontierInterest::Never,
        Role::Waits => FrontierInterest::IfCapability,
        Role::Sink => FrontierInterest::Always,
    };
    let meter = shard.next_meter();
    shard.installed.update(|count| count + 1);
    meter.describe(name, builder.index(), inputs.iter().flat_map(|input| &input.streams).map(|it| it.name().node));
    let mut receivers = Vec::new();
    for (port, input) in inputs.into_iter().enumerate() {
        for stream in input.streams {
            receivers.push(if input.is_routed && shard.workers > 1 {
                receiver(port, builder.new_input(stream, DistributorPact(|_| ByAddress)))
            } else {
                receiver(port, builder.new_input(stream, Pipeline))
            });
            builder.set_notify_for(receivers.len() - 1, interest);
        }
    }
    let activator = scope.activator_for(builder.operator_info().address);
    let shard = shard.clone();
    let (mut inbox, mut output) = (Inbox::default(), Output::new(shard.worker, shard.workers, shard.ledger.clone()));
    let mut has_failed = false;
    shard.clock.limits.attach(&activator);
    let must_flush = (operator.role() == Role::Waits).then(|| shard.clock.barriers.add_table(&activator));
    builder.build(|mut initial| {
        // One capability stands for everything that the operator may still emit.
        let mut capability = initial.pop();
        move |frontiers| {
            let received: usize = receivers.iter_mut().map(|receive| receive(&mut inbox, &mut capability)).sum();
            if has_failed || shard.clock.limits.are_exceeded() {
                operator = super::rowwise::forward();
                return inbox = Inbox::default();
            }
            let frontier = frontiers.iter().filter_map(|input| input.frontier().first().copied()).min();
            let mut turn = Turn {
                frontier: frontier.map_or(Time::MAX, Time::unpack),
                inbox: &mut inbox,
                output: &mut output,
                scratch: Scratch {
                    bindings: Bindings { context: &shard.dataflow.context, outer: None },
                    arena: Arena::new(),
                },
                // An operator that several workers send to has to keep up with all of them.
                fuel: Fuel(TURN_FUEL.max(received)),
                activator: &activator,
            };
            let began = Instant::now();
            let (outcome, _memory) = shard.clock.limits.enforce(&shard, || operator.run(&mut turn));
            if let Some(must_flush) = must_flush.as_ref().filter(|it| it.get() && outcome.is_ok()) {
                must_flush.set(!operator.flush(&mut turn.fuel));
                if must_flush.get() { activator.activate() } else { shard.try_to_save() }
            }
            meter.charge(began, received);
            if let Err(error) = outcome {
                output.drain().for_each(drop);
                (operator, inbox) = (super::rowwise::forward(), Inbox::default());
                // The capability stays, so that nothing downstream takes the time for complete.
                has_failed = true;
                return shard.ledger.fail(error);
            }
            if !turn.fuel.remains() {
                activator.activate();
            }
            let Some(mut least) = capability.take().filter(|_| operator.role() != Role::Sink) else { return };
            let mut session = sender.activate();
            for (time, mut parcel) in output.drain() {
                session.give(&least.delayed(&time.pack()), &mut parcel);
            }
            if let Some(held) = operator.held().into_iter().chain(inbox.earliest()).min() {
                least.downgrade(&held.pack());
                capability = Some(least);
            }
        }
    });
    Collection { streams: vec![stream], is_routed: false }
}

fn receiver<P: Pull<Message<PackedTime, Parcel>> + 'static>(
    port: usize,
    mut input: InputHandleCore<PackedTime, Parcel, P>,
) -> Receiver {
    Box::new(move |inbox, capability| {
        let mut rows = 0;
        input.for_each(|received, parcel| {
            let Some(&time) = received.least() else { return };
            if capability.as_ref().is_none_or(|held| time < *held.time()) {
                *capability = received.retain_least(0);
            }
            rows += parcel.batch.len();
            inbox.push(Time::unpack(time), port, std::mem::take(&mut parcel.batch));
        });
        rows
    })
}

/// Delivers parcels whole: their rows were sorted out as they were written.
struct ByAddress;

impl Distributor<Parcel> for ByAddress {
    fn partition<T: Clone, P: Push<Message<T, Parcel>>>(
        &mut self,
        parcel: &mut Parcel,
        stamp: &Stamp<T>,
        to: &mut [P],
    ) {
        let pusher = &mut to[parcel.worker];
        Message::push_at(parcel, stamp.clone(), pusher);
    }

    fn flush<T: Clone, P: Push<Message<T, Parcel>>>(&mut self, _: &Stamp<T>, _: &mut [P]) {}
}

impl Accountable for Parcel {
    fn record_count(&self) -> i64 {
        self.batch.len() as i64
    }
}

/// For a worker in another process: the threads of one pass parcels as they are. Timely wants whole words.
impl ContainerBytes for Parcel {
    fn from_bytes(bytes: timely::bytes::arc::Bytes) -> Self {
        postcard::from_bytes(&bytes).expect("a peer sent a parcel")
    }

    fn length_in_bytes(&self) -> usize {
        self.unpadded_bytes().next_multiple_of(WORD_BYTES)
    }

    fn into_bytes<W: std::io::Write>(&self, writer: &mut W) {
        let padding = &[0; WORD_BYTES][..self.unpadded_bytes().wrapping_neg() % WORD_BYTES];
        let is_written = postcard::to_io(self, writer).is_ok_and(|writer| writer.write_all(padding).is_ok());
        assert!(is_written, "timely made room for the parcel");
    }
}

impl Parcel {
    /// Counts without copying.
    fn unpadded_bytes(&self) -> usize {
        postcard::serialize_with_flavor(self, postcard::ser_flavors::Size::default()).expect("a batch is plain data")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parcel_fills_the_words_that_it_asks_for_and_comes_back() {
        let mut rows = freshet_batch::Rows::new();
        for len in 0..40 {
            let (parcel, mut bytes) = (Parcel { worker: 300, batch: Batch::Rows(rows.clone()) }, Vec::new());
            parcel.into_bytes(&mut bytes);
            assert_eq!((bytes.len(), bytes.len() % WORD_BYTES), (parcel.length_in_bytes(), 0));
            let received = Parcel::from_bytes(timely::bytes::arc::BytesMut::from(bytes).freeze());
            assert_eq!((received.worker, &received.batch.into_rows()), (300, &rows));
            rows.push_keyed(&vec![1; len % 3], &vec![2; len], 5 - (1 << len));
        }
    }
}
