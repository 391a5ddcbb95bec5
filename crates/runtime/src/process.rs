//! The life of a service's process. It starts telemetry and the admin server, runs the service until a
//! signal or a failure, and leaves once the work that must finish has finished or run out of time.

use std::{panic::AssertUnwindSafe, process::ExitCode, time::Duration};

use anyhow::{Context, anyhow};
use futures::{FutureExt, future};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::mpsc;

use crate::{
    Args, admin,
    client::{Clients, Options},
    metrics::Metrics,
    ready::Readiness,
    server::Listener,
    shutdown::{Shutdown, Signals},
    telemetry::Telemetry,
};

/// A service's handle on its process. Clones are cheap and share everything.
#[derive(Clone)]
pub struct Runtime {
    pub namespace: String,
    pub pod_name: String,
    pub ready: Readiness,
    pub metrics: Metrics,
    pub shutdown: Shutdown,
    clients: Clients,
    panics: mpsc::Sender<&'static str>,
}

impl Runtime {
    /// A new API client, with its own connections and its own limit on concurrent requests.
    pub fn client(&self, options: Options) -> kube::Result<kube::Client> {
        self.clients.build(options)
    }

    /// Runs a task that the service cannot do without: if it panics, the process exits. Shutdown does
    /// not wait for it, unless it is wrapped in [`Shutdown::track`].
    pub fn spawn(&self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        let panics = self.panics.clone();
        tokio::spawn(async move {
            if AssertUnwindSafe(task).catch_unwind().await.is_err() {
                // A full channel already holds a reason to exit.
                let _ = panics.try_send(name);
            }
        });
    }
}

/// Runs `service` until it fails or the process is told to stop. It may return `Ok` early, leaving its
/// spawned tasks running, or never return. It must take its readiness guards before it first waits.
pub fn run<F>(name: &'static str, args: Args, service: impl FnOnce(Runtime) -> F) -> ExitCode
where
    F: Future<Output = anyhow::Result<()>>,
{
    // This fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    // Some container runtimes start a process with 1,024 descriptors, and each connection takes one.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    // Without a CPU limit a pod sees every core of its node, and a thread for each only costs memory.
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(8);
    let tokio = match tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()
    {
        Ok(tokio) => tokio,
        Err(error) => {
            eprintln!("{name}: cannot start its threads: {error}");
            return ExitCode::FAILURE;
        }
    };
    let code = tokio.block_on(async {
        let telemetry = Telemetry::install(name, &args);
        tracing::info!(version = env!("CARGO_PKG_VERSION"), "{name} is starting");
        let outcome = supervise(name, args, service).await;
        if let Err(error) = &outcome {
            tracing::error!("{error:#}");
        }
        telemetry.flush().await;
        if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    });
    tokio.shutdown_background();
    code
}

async fn supervise<F>(
    name: &'static str,
    args: Args,
    service: impl FnOnce(Runtime) -> F,
) -> anyhow::Result<()>
where
    F: Future<Output = anyhow::Result<()>>,
{
    let signals = Signals::listen().context("cannot listen for signals")?;
    let config = kube::Config::infer().await.context("found no service account and no kubeconfig")?;
    let listener = Listener::bind(args.admin_address, admin::MAX_CONNECTIONS)
        .with_context(|| format!("cannot listen on --admin-address {}", args.admin_address))?;
    let metrics = Metrics::new(name);
    let (panics, mut panicked) = mpsc::channel(1);
    let runtime = Runtime {
        namespace: args.namespace,
        pod_name: args.pod_name,
        ready: Readiness::default(),
        clients: Clients::new(name, config, &metrics),
        metrics,
        shutdown: Shutdown::default(),
        panics,
    };
    let service = async {
        service(runtime.clone()).await?;
        future::pending().await
    };
    let admin = async {
        runtime.spawn("admin", admin::serve(listener, runtime.clone()));
        panicked.recv().await.unwrap_or_default()
    };
    let delay = Duration::from_secs(args.shutdown_delay_seconds.into());
    let deadline = Duration::from_secs(args.drain_seconds.into());
    // Biased, so that the service has taken its guards before /readyz first answers.
    tokio::select! {
        biased;
        failure = service => failure,
        task = admin => Err(anyhow!("the task {task:?} panicked")),
        outcome = runtime.shutdown.conduct(signals, delay, deadline) => Ok(outcome?),
    }
}
