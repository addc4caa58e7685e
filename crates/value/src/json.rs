#![allow(unused)]
use crate::*;
/// Appends what SQL's `to_json` gives, except that NULL becomes JSON's null.
pub fn write_datum(datum: Datum, ty: &Type, zone: &TimeZone, out: &mut String) { todo!() }
/// Appends `text` as a JSON string.
pub fn write_string(text: &str, out: &mut String) { todo!() }
/// The text that a value has as the key of an object; an error for NULL, and for what is not a scalar.
pub fn key_text(datum: Datum, ty: &Type, zone: &TimeZone) -> Result<String> { todo!() }
pub fn validate(t: &str) -> Result<()> { todo!() }
