//! `status`. The reconciler's conditions already say what a rollout waits for; this adds the steps and
//! the pods, as far as the user may read them.

mod canvas;
mod content;
mod freshness;
mod locate;
mod render;
mod report;
mod urgency;
mod watch;

use anyhow::Result;
pub use freshness::is_observed;
use futures::future::OptionFuture;
use jiff::Timestamp;
pub use report::{Details, PodLine, PodState, Report, State};

use crate::cluster::Cluster;
use crate::{args, screen};

pub async fn run(cluster: &Cluster, args: &args::Status) -> Result<bool> {
    let format = args.output.format;
    let name = OptionFuture::from(args.set.as_ref().map(|target| target.set(cluster))).await.transpose()?;
    match &name {
        Some(name) if args.watch => return watch::run(cluster, name, args.timeout, format).await,
        Some(name) => {
            let set = cluster.set(name).await?;
            let report = Report::new(&set, &Details::read(cluster, name).await?, None);
            screen::show(format, &report, |report| render::full(report, render::POD_ROWS, Timestamp::now()))?;
        }
        None => {
            let mut sets = cluster.sets(args.all_namespaces).await?;
            if args.all_namespaces {
                sets.sort_by_key(urgency::of);
            }
            if sets.is_empty() && format.is_none() {
                eprintln!(
                    "No sets found{}.",
                    if args.all_namespaces { String::new() } else { format!(" in {}", cluster.namespace) }
                );
            }
            let reports: Vec<_> =
                sets.iter().map(|set| Report::new(set, &Details::default(), None)).collect();
            screen::show(format, &reports, |reports| render::list(reports, args.all_namespaces))?;
        }
    }
    Ok(true)
}
