#![allow(unused)]
use crate::*;
use freshet_value::*;
use serde::*;
#[derive(Clone, Copy)]
pub(crate) enum Positional {}
/// A resolved window function, or an aggregate used as one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WindowFunction(());
impl WindowFunction {
    pub fn name(&self) -> &'static str {
        todo!()
    }
}
/// The calls that share a partitioning and an order.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Window {
    pub partition: Vec<Scalar>,
    pub order: Vec<SortKey>,
    pub calls: Vec<WindowCall>,
}
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WindowCall {
    pub function: WindowFunction,
    pub arguments: Vec<Scalar>,
    /// Only for an aggregate.
    pub filter: Option<Scalar>,
    pub frame: Frame,
}
impl Window {
    /// Every expression in it, the frames' offsets included.
    pub fn scalars(&self) -> impl Iterator<Item = &Scalar> {
        self.partition.iter()
    }
    pub fn scalars_mut(&mut self) -> impl Iterator<Item = &mut Scalar> {
        self.partition.iter_mut()
    }
    /// Emits each of one partition's packed rows, followed by a column for each call. The rows have positive counts
    /// and may come in any order: they are emitted in the window's, with ties by bytes. It uses arenas of its own.
    pub fn evaluate(
        &self,
        rows: &[(&[u8], Diff)],
        env: &Env,
        emit: &mut dyn FnMut(&[u8], Diff) -> Result<()>,
    ) -> Result<()> {
        todo!()
    }
}
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FrameUnits {
    Rows,
    #[default]
    Range,
    Groups,
}
/// An offset reads no column, and has the type that [`Frame::offset_type`] gives.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FrameBound {
    UnboundedPreceding,
    Preceding(Scalar),
    CurrentRow,
    Following(Scalar),
    UnboundedFollowing,
}
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FrameExclusion {
    #[default]
    NoOthers,
    CurrentRow,
    Group,
    Ties,
}
/// The default is SQL's: from the partition's start to the current row's last peer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame(());
impl Frame {
    /// The type to which an offset of type `offset` must be cast (as in an assignment), in a window ordered by values
    /// of the types `order`.
    pub fn offset_type(units: FrameUnits, order: &[Type], offset: &Type) -> Result<Type> {
        todo!()
    }
    /// Fails with 42P20 if the bounds make no frame.
    pub fn new(
        units: FrameUnits,
        start: FrameBound,
        end: FrameBound,
        exclusion: FrameExclusion,
        order: &[Type],
    ) -> Result<Self> {
        todo!()
    }
}
