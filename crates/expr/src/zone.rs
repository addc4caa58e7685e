//! Which computations may give another result in another time zone. Where the types do not tell, they say yes.

use freshet_value::Type;

use crate::function::{Overload, holds_zone};
use crate::{Aggregate, Scalar, TableFunction, Window};

impl Scalar {
    pub fn reads_zone(&self) -> bool {
        self.contains(&|node| matches!(node, Self::Call(function, _) if function.reads_zone()))
    }
}

impl Overload {
    fn takes_instants(&self) -> bool {
        self.arguments.iter().any(holds_zone)
    }

    /// The one way in which an aggregate looks at an instant's local time.
    fn writes_instants_as_json(&self) -> bool {
        self.takes_instants() && matches!(self.result, Type::Json | Type::Jsonb)
    }
}

impl Aggregate {
    /// Apart from its scalars.
    pub fn reads_zone(&self) -> bool {
        self.function.0.writes_instants_as_json()
    }
}

impl Window {
    /// Apart from its scalars.
    pub fn reads_zone(&self) -> bool {
        self.calls.iter().any(|call| call.function.0.writes_instants_as_json() || call.frame.reads_zone())
    }
}

impl TableFunction {
    /// Apart from its scalars.
    pub fn reads_zone(&self) -> bool {
        self.calls.iter().any(|call| call.function.0.takes_instants() && call.function.name() != "unnest")
    }
}
