//! `decide` in a model of a cluster: tables of single situations, and a seeded simulation.

mod cases;
mod model;
mod moves;
mod release;
mod replace;
mod simulation;
