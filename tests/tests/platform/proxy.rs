//! A TCP proxy on loopback. It stands in for a load balancer, and for a middlebox that loses connections.

use std::sync::Arc;

use parking_lot::Mutex;
use sluice_tests::{api::RUNTIME, block_on};
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::Notify,
    task::{JoinHandle, JoinSet},
};

pub struct Proxy {
    pub address: String,
    backends: Arc<Mutex<Vec<String>>>,
    swallow: Arc<Notify>,
    task: JoinHandle<()>,
}

impl Proxy {
    pub fn start() -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (backends, swallow) = <(Arc<Mutex<Vec<String>>>, Arc<Notify>)>::default();
        let task = RUNTIME.spawn(serve(listener, backends.clone(), swallow.clone()));
        Self { address, backends, swallow, task }
    }

    /// New connections go to each backend in turn.
    pub fn add_backend(&self, address: &str) {
        self.backends.lock().push(address.to_owned());
    }

    /// The connections that are open now stay open, and carry nothing more.
    pub fn swallow(&self) {
        self.swallow.notify_waiters();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve(listener: TcpListener, backends: Arc<Mutex<Vec<String>>>, swallow: Arc<Notify>) {
    let mut connections = JoinSet::new();
    for turn in 0.. {
        let Ok((mut client, _)) = listener.accept().await else { continue };
        let Some(backend) = backends.lock().iter().cycle().nth(turn).cloned() else { continue };
        let swallow = swallow.clone();
        connections.spawn(async move {
            let Ok(mut server) = TcpStream::connect(backend).await else { return };
            client.set_nodelay(true).and(server.set_nodelay(true)).unwrap();
            tokio::select! {
                _ = copy_bidirectional(&mut client, &mut server) => {}
                () = swallow.notified() => std::future::pending().await,
            }
        });
    }
}
