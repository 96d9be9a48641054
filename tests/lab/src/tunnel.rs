//! A proxy that speaks HTTP CONNECT and SOCKS5. It connects to one fixed server, whatever host the client asks for.

use std::{
    io,
    sync::{Arc, Mutex},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
    task::JoinHandle,
};

type Caller = BufReader<TcpStream>;

pub struct Tunnel {
    /// The proxy's address, as in `127.0.0.1:PORT`.
    pub address: String,
    logins: Arc<Mutex<Vec<String>>>,
    server: JoinHandle<()>,
}

impl Tunnel {
    pub async fn to(url: &str) -> Self {
        let target = url.split_once("://").unwrap().1.to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let logins = Arc::<Mutex<Vec<String>>>::default();
        let record = logins.clone();
        let server = tokio::spawn(async move {
            while let Ok((caller, _)) = listener.accept().await {
                tokio::spawn(relay(BufReader::new(caller), target.clone(), record.clone()));
            }
        });
        Self { address, logins, server }
    }

    /// Returns the `USER:PASSWORD` of each tunnel opened since the last call. A tunnel with no login gives an empty
    /// string.
    pub fn take_logins(&self) -> Vec<String> {
        std::mem::take(&mut self.logins.lock().unwrap())
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn relay(mut caller: Caller, target: String, logins: Arc<Mutex<Vec<String>>>) -> io::Result<()> {
    let is_socks = caller.fill_buf().await?.starts_with(&[5]);
    let login = if is_socks { socks(&mut caller).await? } else { connect(&mut caller).await? };
    logins.lock().unwrap().push(login);
    copy_bidirectional(&mut caller, &mut TcpStream::connect(target).await?).await.map(drop)
}

async fn connect(caller: &mut Caller) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && caller.read_line(&mut head).await? > 0 {}
    if !head.starts_with("CONNECT ") {
        return Err(io::Error::other("not a tunnel"));
    }
    caller.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    let login = head.lines().find_map(|line| line.split_once(": Basic ")).unwrap_or_default().1;
    Ok(String::from_utf8(BASE64_STANDARD.decode(login).unwrap()).unwrap())
}

/// Performs the SOCKS5 handshake (RFC 1928), and returns the client's login (RFC 1929) if it gave one.
async fn socks(caller: &mut Caller) -> io::Result<String> {
    const WITH_PASSWORD: u8 = 2;
    const BY_NAME: u8 = 3;
    caller.read_u8().await?;
    let mut login = String::new();
    if counted(caller).await?.contains(&WITH_PASSWORD) {
        caller.write_all(&[5, WITH_PASSWORD]).await?;
        caller.read_u8().await?;
        login = String::from_utf8([counted(caller).await?, counted(caller).await?].join(&b':')).unwrap();
        caller.write_all(&[1, 0]).await?;
    } else {
        caller.write_all(&[5, 0]).await?;
    }
    let [.., address_type] = caller.read_u32().await?.to_be_bytes();
    if address_type == BY_NAME {
        counted(caller).await?;
    } else {
        caller.read_u32().await?;
    }
    caller.read_u16().await?;
    caller.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    Ok(login)
}

/// Reads a length byte, and then that many bytes.
async fn counted(caller: &mut Caller) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; caller.read_u8().await?.into()];
    caller.read_exact(&mut bytes).await?;
    Ok(bytes)
}
