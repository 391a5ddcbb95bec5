//! From the command line and the kubeconfig to a client, which reaches the API server as kubectl would.

mod oidc;
mod proxy;

use std::time::Duration;

use anyhow::{Context, Result};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tower::ServiceBuilder;

use crate::args::Connection;
use crate::cluster::WATCH_SECONDS;

pub async fn client(connection: &Connection) -> Result<Client> {
    let mut config = load(connection).await?;
    if connection.user.is_some() {
        config.auth_info.impersonate = connection.user.clone();
        config.auth_info.impersonate_groups = Some(connection.groups.clone());
    }
    config.connect_timeout = Some(Duration::from_secs(10));
    config.read_timeout = Some(Duration::from_secs(u64::from(WATCH_SECONDS) + 15));
    config.default_retry = false;

    let provider = config.auth_info.auth_provider.take_if(|provider| provider.name == "oidc");
    let builder = proxy::builder(config)?;
    Ok(match provider {
        None => builder.build(),
        Some(provider) => {
            let login = oidc::Login::new(connection, &provider).await?;
            // The filter needs a service that can be cloned, which the buffer is.
            let signing = ServiceBuilder::new().filter_async(move |request| login.clone().sign(request));
            builder.with_layer(&signing.buffer(64)).build()
        }
    })
}

async fn load(connection: &Connection) -> Result<Config> {
    let options = KubeConfigOptions { context: connection.context.clone(), ..Default::default() };
    let mut config = if connection.kubeconfig.is_some() || options.context.is_some() {
        Config::from_custom_kubeconfig(kubeconfig(connection)?, &options).await?
    } else {
        Config::infer().await.context("no cluster to talk to: set KUBECONFIG, or give --kubeconfig")?
    };
    // kube lets NO_PROXY overrule a cluster's `proxy-url`, and kubectl does not. In a pod there is no kubeconfig.
    if let Some(url) = kubeconfig(connection).ok().and_then(|file| proxy_url(file, connection)) {
        config.proxy_url = Some(url.parse().context("the kubeconfig's proxy-url is not a URL")?);
    }
    Ok(config)
}

fn kubeconfig(connection: &Connection) -> Result<Kubeconfig> {
    Ok(connection.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from)?)
}

fn proxy_url(file: Kubeconfig, connection: &Connection) -> Option<String> {
    let name = connection.context.clone().or(file.current_context)?;
    let context = file.contexts.into_iter().find(|it| it.name == name)?.context?;
    let cluster = file.clusters.into_iter().find(|it| it.name == context.cluster)?.cluster?;
    cluster.proxy_url.filter(|url| !url.is_empty())
}
