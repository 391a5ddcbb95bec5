//! Sluice's decisions, as pure functions of plain values. Nothing here talks to a cluster or reads a
//! clock: time is an argument.

pub mod check;
pub mod syntax;
