//! What the rows are measured on, when that is not the node: a private control plane, Sluice's services as
//! processes, and pods that exist as objects and agents only.

pub mod bulk;
pub mod edit;
pub mod fleet;
pub mod process;
pub mod progress;
mod route;
pub mod site;
