//! A SOCKS5 proxy on loopback that leads to one server, under a name that nothing else resolves.

use anyhow::{Result, ensure};
use sluice_tests::{api::RUNTIME, block_on};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

/// One of the names in the API server's certificate.
pub const NAME: &str = "kubernetes";

/// A user and a password.
type Login = Option<[&'static str; 2]>;

pub struct Socks {
    pub address: String,
    task: JoinHandle<()>,
}

impl Socks {
    pub fn start(backend: &str, login: Login) -> Self {
        let (listener, backend) = (block_on(TcpListener::bind("127.0.0.1:0")).unwrap(), backend.to_owned());
        let address = listener.local_addr().unwrap().to_string();
        let task = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(serve(client, backend.clone(), login));
            }
        });
        Self { address, task }
    }
}

impl Drop for Socks {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// RFC 1928, with the login of RFC 1929.
async fn serve(mut client: TcpStream, backend: String, login: Login) -> Result<()> {
    ensure!(client.read_u8().await? == 5);
    let method = if login.is_some() { 2 } else { 0 };
    let is_offered = counted(&mut client).await?.contains(&method);
    client.write_all(&[5, if is_offered { method } else { 0xff }]).await?;
    ensure!(is_offered);
    if let Some(login) = login {
        ensure!(client.read_u8().await? == 1);
        let is_right = [counted(&mut client).await?, counted(&mut client).await?] == login.map(str::as_bytes);
        client.write_all(&[1, (!is_right).into()]).await?;
        ensure!(is_right);
    }
    ensure!(client.read_u32().await?.to_be_bytes() == [5, 1, 0, 3], "CONNECT to a name");
    ensure!(counted(&mut client).await? == NAME.as_bytes() && client.read_u16().await? == 443);
    let mut server = TcpStream::connect(backend).await?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}

/// A length and that many bytes.
async fn counted(client: &mut TcpStream) -> Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}
