//! From a set's spec and its sources to a checked revision. [`check`] judges the spec, [`source`] names what it
//! refers to, and [`assemble`] makes the [`Revision`], whose files must pass [`syntax`]. Nothing here talks to a
//! cluster.

pub mod author;
pub mod check;
mod content;
pub mod source;
pub mod syntax;

pub use content::{CopyObject, Key, Revision, assemble, check_without_missing, rotate, with_values_of};
