use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
};
use watchpost_lab::{
    Lab,
    kube::{CONFIG_MAPS, Kube},
};

use super::{CONFIG_MAP_ROUTE, config};
use crate::support::{config_map, summary};

/// A proxy that tunnels to one server and no other. Gives its URL and its count of tunnels.
async fn tunnel_to(server: String) -> (String, Arc<AtomicUsize>) {
    let (listener, count) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicUsize::new(0)));
    let (url, tunnels) = (format!("http://{}", listener.local_addr().unwrap()), count.clone());
    tokio::spawn(async move {
        while let Ok((caller, _)) = listener.accept().await {
            let (mut caller, mut head) = (BufReader::new(caller), String::new());
            while !head.ends_with("\r\n\r\n") && caller.read_line(&mut head).await.unwrap() > 0 {}
            assert!(head.starts_with(&format!("CONNECT {server} ")), "{head}");
            tunnels.fetch_add(1, Relaxed);
            let mut server = TcpStream::connect(&server).await.unwrap();
            caller.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            tokio::spawn(async move { copy_bidirectional(&mut caller, &mut server).await });
        }
    });
    (url, count)
}

#[tokio::test]
async fn the_api_server_is_reached_through_https_proxy_unless_no_proxy_exempts_it() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    kube.create(CONFIG_MAPS, config_map("m", "1")).await;
    let (proxy, tunnels) = tunnel_to(kube.url.replace("https://", "")).await;
    let kubeconfig = lab.write("kubeconfig", kube.direct_kubeconfig());
    for (exempt, is_tunnelled) in [("127.0.0.1", false), ("example.org", true)] {
        let mut command = lab.watchpost_command(&config(CONFIG_MAP_ROUTE, "", ""), "forward --once");
        command.env("KUBECONFIG", &kubeconfig).env("HTTPS_PROXY", &proxy).env("NO_PROXY", exempt);
        assert_eq!(summary(&lab.start(&mut command).succeeds().await.printed()), ["added m"]);
        assert_eq!(tunnels.load(Relaxed) > 0, is_tunnelled);
    }
}
