//! Real programs under their profiles, and the commands, proofs and credentials that profiles are made of.

mod alertmanager;
mod caddy;
mod commands;
mod coredns;
mod haproxy;
mod layouts;
mod nginx;
mod pgbouncer;
mod postgresql;
mod prometheus;
mod proofs;
mod trial;
