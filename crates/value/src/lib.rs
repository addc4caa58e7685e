//! Types, values, packed rows, and their text and binary forms.
