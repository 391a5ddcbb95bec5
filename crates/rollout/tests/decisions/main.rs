//! `decide` in a model of a cluster: tables of single situations, and a seeded simulation.

mod cases;
mod simulation;
mod world;
