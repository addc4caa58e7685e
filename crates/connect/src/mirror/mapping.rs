//! A table here, and what it was made from upstream. Each kind of source has its own details, and its own rules.

use freshet_value::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Layout, Redefinition, UpstreamTable};

#[derive(Clone, Debug, PartialEq)]
pub struct Mapping<D> {
    /// Without its details, which are the next field.
    pub upstream: UpstreamTable,
    pub details: D,
    /// With the upstream's names.
    pub layout: Layout,
}

impl<D: Serialize + DeserializeOwned> Mapping<D> {
    /// Its columns still have the names that they have here.
    pub fn decode(upstream: &UpstreamTable, layout: &Layout) -> Result<Self> {
        let mut upstream = upstream.clone();
        let details = Value::Object(std::mem::take(&mut upstream.details));
        Ok(Self {
            upstream,
            details: serde_json::from_value(details).map_err(Error::internal)?,
            layout: layout.clone(),
        })
    }

    pub fn to_stored(&self) -> Result<UpstreamTable> {
        let details = serde_json::to_value(&self.details).and_then(serde_json::from_value).map_err(Error::internal)?;
        Ok(UpstreamTable { details, ..self.upstream.clone() })
    }

    /// `origins` has, for each column of `now`, its place here.
    pub fn redefined_as(&self, now: &Self, origins: Vec<Option<usize>>) -> Result<Redefinition> {
        let with_name = |origin: Option<usize>| origin.map(|place| (place, self.layout.columns[place].name.clone()));
        let origins = origins.into_iter().map(with_name).collect();
        Ok(Redefinition { upstream: now.to_stored()?, layout: now.layout.clone(), origins })
    }
}
