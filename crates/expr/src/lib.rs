//! Scalar, aggregate, window and table functions, and their evaluation.
