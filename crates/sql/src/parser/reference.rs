//! Foreign keys.

use freshet_value::Result;

use super::{Parser, invalid};
use crate::ast::{Deferral, ForeignKey, Identifier, Reaction};

const REACTIONS: &[(&str, Reaction)] = &[
    ("no action", Reaction::NoAction),
    ("restrict", Reaction::Restrict),
    ("cascade", Reaction::Cascade),
    ("set null", Reaction::SetNull),
    ("set default", Reaction::SetDefault),
];

impl Parser<'_> {
    /// From REFERENCES on.
    pub(super) fn foreign_key(&mut self, columns: Vec<Identifier>) -> Result<ForeignKey> {
        self.expect("references")?;
        let (parent, parent_columns) = (self.name()?, self.optional_columns()?);
        self.refuse("", &["match partial"])?;
        let match_full = self.choose(&[("match full", true), ("match simple", false)]).unwrap_or(false);
        let (mut on_update, mut on_delete, mut reset_columns) = (None, None, Vec::new());
        loop {
            if on_update.is_none() && self.eat("on update") {
                on_update = Some(self.expect_choice(REACTIONS)?);
            } else if on_delete.is_none() && self.eat("on delete") {
                on_delete = Some(self.expect_choice(REACTIONS)?);
                if matches!(on_delete, Some(Reaction::SetNull | Reaction::SetDefault)) {
                    reset_columns = self.optional_columns()?;
                }
            } else {
                break;
            }
        }
        let (on_update, on_delete) = (on_update.unwrap_or_default(), on_delete.unwrap_or_default());
        let (not_valid, deferral) = (self.eat("not valid"), self.deferral()?);
        let not_valid = not_valid || self.eat("not valid");
        Ok(ForeignKey {
            columns,
            parent,
            parent_columns,
            match_full,
            on_update,
            on_delete,
            reset_columns,
            deferral,
            not_valid,
        })
    }

    pub(super) fn deferral(&mut self) -> Result<Deferral> {
        let (position, can) = (self.position(), [("deferrable", true), ("not deferrable", false)]);
        let deferrable = self.choose(&can);
        let initially_deferred =
            self.choose(&[("initially deferred", true), ("initially immediate", false)]) == Some(true);
        let deferrable = deferrable.or_else(|| self.choose(&can)).unwrap_or(initially_deferred);
        if initially_deferred && !deferrable {
            return Err(invalid("constraint declared INITIALLY DEFERRED must be DEFERRABLE", position));
        }
        Ok(Deferral { deferrable, initially_deferred })
    }
}
