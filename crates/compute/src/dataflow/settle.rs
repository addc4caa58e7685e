//! The rhythm of an operator that sums up groups: absorb input as it comes, and speak once its time is complete.

use freshet_value::Result;

use super::inbox::Bunch;
use super::operator::{Fuel, Operator, Turn};
use super::time::{Settling, Time};

pub trait Summary {
    /// How much input it likes to absorb at once.
    fn bunch_bytes(&self) -> usize;

    /// Frees memory if it is short, while there is fuel. Called before each of the two below, until it returns true.
    fn make_room(&mut self, _: &mut Fuel) -> bool {
        true
    }

    /// As [`Operator::flush`].
    fn flush(&mut self, _: &mut Fuel) -> bool {
        true
    }

    /// May emit errors, and no rows.
    fn absorb(&mut self, bunch: Bunch, turn: &mut Turn);

    /// Emits the changes that the input absorbed so far causes, while there is fuel. Returns whether it has finished;
    /// until then it is given no more input.
    fn settle(&mut self, turn: &mut Turn) -> bool;
}

pub struct Settler {
    pub summary: Box<dyn Summary>,
    pub settling: Settling,
    /// When the input absorbed so far is to be settled.
    pub due: Option<Time>,
}

impl Operator for Settler {
    fn run(&mut self, turn: &mut Turn) -> Result<()> {
        while turn.fuel.remains() {
            if !self.summary.make_room(&mut turn.fuel) {
                continue;
            }
            if let Some(due) = self.due.filter(|due| *due < turn.taken()) {
                turn.output.at(due);
                self.due = (!self.summary.settle(turn)).then_some(due);
            } else if let Some(bunch) = turn.inbox.take_ready(turn.frontier, self.summary.bunch_bytes()) {
                self.due = self.due.max(Some(self.settling.due(bunch.time)));
                turn.fuel.spend(bunch.len());
                turn.output.at(bunch.time);
                self.summary.absorb(bunch, turn);
            } else {
                break;
            }
        }
        Ok(())
    }

    fn held(&self) -> Option<Time> {
        self.due
    }

    fn flush(&mut self, fuel: &mut Fuel) -> bool {
        self.summary.flush(fuel)
    }
}
