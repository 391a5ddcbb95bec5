//! The way to the API server: direct, or through a proxy. kube knows HTTP proxies well. Of a SOCKS5 proxy it drops
//! the user and password, and takes a missing port for 80, so that client is put together here.

use anyhow::{Context, Result, bail};
use http::{Request, Response, Uri};
use http_body_util::BodyExt;
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::{HttpConnector, proxy::SocksV5};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Config;
use kube::client::{Body, ClientBuilder, ConfigExt, DynBody};
use percent_encoding::percent_decode_str;
use tower::util::BoxService;
use tower::{BoxError, ServiceBuilder, ServiceExt};

type Builder = ClientBuilder<BoxService<Request<Body>, Response<Box<DynBody>>, BoxError>>;

pub fn builder(config: Config) -> Result<Builder> {
    let Some(url) = &config.proxy_url else { return Ok(config.try_into()?) };
    match url.scheme_str() {
        Some("http" | "https") => Ok(config.try_into()?),
        Some("socks5" | "socks5h") => Socks::parse(url)?.builder(&config),
        // Not the whole URL, which may hold a password.
        _ => bail!(
            "the proxy {} cannot be used: begin the kubeconfig's proxy-url, or else HTTPS_PROXY, with http://, \
             https:// or socks5://",
            url.host().unwrap_or_default()
        ),
    }
}

#[derive(Debug, PartialEq)]
struct Socks {
    /// `host:port`.
    address: String,
    /// The user and the password.
    login: Option<(String, String)>,
}

impl Socks {
    fn parse(url: &Uri) -> Result<Self> {
        let authority = url.authority().context("the proxy's URL has no host")?;
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = authority.as_str().rsplit_once('@').map(|(login, _)| {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            (decode(user), decode(password))
        });
        Ok(Self { address: format!("{}:{}", authority.host(), authority.port_u16().unwrap_or(1080)), login })
    }

    /// The proxy resolves the API server's name.
    fn builder(self, config: &Config) -> Result<Builder> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        let mut socks = SocksV5::new(format!("socks5://{}", self.address).parse()?, tcp);
        if let Some((user, password)) = self.login {
            socks = socks.with_auth(user, password);
        }
        let socks = socks.map_err(move |error| format!("the SOCKS5 proxy {}: {error}", self.address));
        let mut connector = TimeoutConnector::new(config.rustls_https_connector_with_connector(socks)?);
        connector.set_connect_timeout(config.connect_timeout);
        connector.set_read_timeout(config.read_timeout);
        connector.set_write_timeout(config.write_timeout);
        let mut http = hyper_util::client::legacy::Builder::new(TokioExecutor::new());
        let service = ServiceBuilder::new()
            .map_response(|response: Response<_>| {
                response.map(|body| Box::new(BodyExt::map_err(body, BoxError::from)) as Box<DynBody>)
            })
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer()?)
            .layer(config.extra_headers_layer()?)
            .map_err(BoxError::from)
            .service(http.pool_timer(TokioTimer::new()).build::<_, Body>(connector));
        Ok(ClientBuilder::new(service.boxed(), &config.default_namespace))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn url_gives_the_address_and_the_login() {
        for (url, address, login) in [
            ("socks5://bastion", "bastion:1080", None),
            ("socks5h://[::1]:9050", "[::1]:9050", None),
            ("socks5://ann@bastion:81", "bastion:81", Some(("ann", ""))),
            ("socks5://ann:p%40ss:word@bastion", "bastion:1080", Some(("ann", "p@ss:word"))),
        ] {
            let login = login.map(|(user, password)| (user.into(), password.into()));
            assert_eq!(
                Socks::parse(&url.parse().unwrap()).unwrap(),
                Socks { address: address.into(), login }
            );
        }
    }
}
