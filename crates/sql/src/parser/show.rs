//! SHOW.

use freshet_value::Result;

use super::Parser;
use crate::ast::{Listing, Name, ObjectKind, Show};

impl Parser<'_> {
    pub(super) fn show(&mut self) -> Result<Show> {
        if self.eat("all") {
            return Ok(Show::AllSettings);
        }
        if self.eat("create") {
            let kind = self.object_kind("SHOW CREATE")?;
            return Ok(Show::Create(kind, self.object_name(kind)?));
        }
        self.refuse("SHOW", &["network policies", "types"])?;
        let Some(listing) = self.listing()? else { return self.setting_name().map(Show::Setting) };
        let like = self.after("like", Self::string)?;
        let filter = self.after("where", |parser| parser.spanned(Self::expression))?;
        Ok(Show::List { listing, like, filter: filter.map(|filter| self.text[filter.span].to_owned()) })
    }

    fn listing(&mut self) -> Result<Option<Listing>> {
        Ok(Some(if self.eat("tables") {
            Listing::Tables { schema: self.container()? }
        } else if self.eat("views") {
            Listing::Views { schema: self.container()? }
        } else if self.eat("materialized views") {
            Listing::MaterializedViews { schema: self.container()?, cluster: self.in_cluster()? }
        } else if self.eat("indexes") || self.eat("index") {
            Listing::Indexes { on: self.after("on", Self::name)?, from: self.container()?, cluster: self.in_cluster()? }
        } else if self.eat("objects") {
            Listing::Objects { schema: self.container()? }
        } else if self.eat("schemas") {
            Listing::Schemas { database: self.after("from", Self::identifier)? }
        } else if let Some(kind) =
            self.choose(&[("secrets", ObjectKind::Secret), ("connections", ObjectKind::Connection)])
        {
            Listing::Connectors { kind, schema: self.container()?, cluster: None }
        } else if let Some(kind) = self.choose(&[("sources", ObjectKind::Source), ("sinks", ObjectKind::Sink)]) {
            Listing::Connectors { kind, schema: self.container()?, cluster: self.in_cluster()? }
        } else if self.eat("databases") {
            Listing::Databases
        } else if self.eat("roles") {
            Listing::Roles
        } else if self.eat("clusters") {
            Listing::Clusters
        } else if self.eat("cluster replicas") {
            Listing::Replicas { cluster: self.in_cluster()? }
        } else if self.eat("columns") {
            Listing::Columns { relation: self.container()?.ok_or_else(|| self.unexpected())? }
        } else {
            return Ok(None);
        }))
    }

    /// `FROM name` or `IN name`, or nothing.
    fn container(&mut self) -> Result<Option<Name>> {
        if self.eat("from") || (!self.at("in cluster") && self.eat("in")) { self.name().map(Some) } else { Ok(None) }
    }
}
