//! Scalar, aggregate, window and table functions, and their evaluation.
//!
//! Every function and operator is declared once, in the tables under `functions`. [`resolve`] picks among them as
//! PostgreSQL does, and [`cast`] converts their arguments. The resulting [`Scalar`] needs no types to be evaluated.
//! An [`Evaluator`] applies scalars to a batch.
//! What evaluation creates lives in the arena of an [`Env`], which the caller resets between rows.

mod aggregate;
mod call;
mod cast;
mod context;
mod definition;
mod dimensions;
mod directory;
mod display;
mod eval;
mod evaluator;
mod fold;
mod function;
mod functions;
mod jsonpath;
mod kernel;
mod reference;
mod regex;
pub mod resolve;
mod scalar;
mod sequences;
mod signature;
mod span;
mod table_function;
mod type_routines;
mod window;
mod zone;

pub use aggregate::{Accumulator, Aggregate, AggregateFunction, FinishedGroups, Grouping, Groups, Pivots, Strategy};
pub use cast::{CastContext, can_cast, cast};
pub use context::{Assignments, Bindings, Context, Env, OuterRow, Parameters, Session};
pub use definition::Volatility;
pub use directory::{Directory, Facts, Topic};
pub use eval::{columns_needed, unpack};
pub use evaluator::{Evaluation, Evaluator, Keys};
pub use function::{Comparison, Function};
pub use functions::{PRIVILEGE_LETTERS, can_sort_in, function_reference, round_seconds};
pub use scalar::{Linear, Scalar, SortKey};
pub use sequences::{SequenceHost, Sequences};
pub use signature::{Signature, signatures};
pub use span::{Span, SpanRank};
pub use table_function::{SetFunction, TableCall, TableFunction};
pub use type_routines::type_routines;
pub use window::{
    Carrier, Carry, Earlier, Frame, FrameBound, FrameExclusion, FrameUnits, Reach, Tail, TailTotal, Window, WindowCall,
    WindowFunction,
};
