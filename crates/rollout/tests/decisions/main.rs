//! `decide` in a model of a cluster: tables of single situations, and a seeded simulation.

mod cases;
mod fleet;
mod late;
mod model;
mod moves;
mod notices;
mod outages;
mod release;
mod replace;
mod rotation;
mod simulation;
mod turns;

/// `SLUICE_SEEDS` sets how many runs a simulation has, and `SLUICE_SEED` traces one.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    let number = |name| std::env::var(name).ok().map(|number| number.parse().unwrap());
    number("SLUICE_SEED").map_or(0..number("SLUICE_SEEDS").unwrap_or(usual), |seed| seed..seed + 1)
}
