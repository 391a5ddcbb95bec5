//! Each way to make a change take effect, on real pods and real programs.

mod eviction;
mod examples;
mod hook;
mod hot_update;
mod order;
mod registry;
mod restart;
mod rolling_update;

use k8s_openapi::api::core::v1::Pod;
use sluice_api::pod_status::Phase;
use sluice_tests::fixture::*;
use sluice_tests::*;
