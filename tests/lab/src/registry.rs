//! A real OCI registry.

use flate2::{Compression, write::GzEncoder};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{Lab, Process, Proxy, free_port, http_client, proxy::Upstream, tool};

pub struct Registry {
    pub proxy: Proxy,
    /// The error text that this registry gives for a missing manifest, which depends on the program in use.
    pub unknown_manifest: &'static str,
    upstream: Upstream,
    _server: Process,
}

pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

/// A gzipped tar of these files.
pub fn archive(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, path, *content).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

impl Registry {
    pub async fn start(lab: &Lab) -> Self {
        let (program, address) = (tool("registry"), format!("127.0.0.1:{}", free_port()));
        let mut command = lab.command(&program);
        let is_crane = program.ends_with("crane");
        let unknown_manifest = if is_crane { "Unknown manifest" } else { "manifest unknown" };
        if is_crane {
            command.args(["registry", "serve", "--address", &address]);
        } else {
            command.args([
                "serve",
                &lab.write(
                    "registry.yaml",
                    format!("version: 0.1\nstorage: {{inmemory: {{}}}}\nhttp: {{addr: '{address}'}}"),
                ),
            ]);
        }
        let mut server = Process::start(lab, &mut command);
        let upstream = Upstream { client: http_client().build().unwrap(), url: format!("http://{address}") };
        server.serves(&format!("{}/v2/", upstream.url)).await;
        Self { proxy: Proxy::start(upstream.clone()).await, unknown_manifest, upstream, _server: server }
    }

    /// The repository's URL, as in `oci://127.0.0.1:PORT/flux`.
    pub fn repository(&self) -> String {
        format!("{}/flux", self.proxy.url.replace("http:", "oci:"))
    }

    /// Pushes an artifact of one layer, and gives its digest.
    pub async fn push(&self, tag: &str, layer: &[u8]) -> String {
        let (client, root) =
            (&self.upstream.client, url::Url::parse(&format!("{}/v2/flux/", self.upstream.url)).unwrap());
        for blob in [b"{}", layer] {
            let upload = client.post(root.join("blobs/uploads/").unwrap()).send().await.unwrap();
            let place = root.join(upload.headers()["location"].to_str().unwrap()).unwrap();
            client
                .put(place)
                .query(&[("digest", digest(blob))])
                .body(blob.to_vec())
                .send()
                .await
                .unwrap()
                .error_for_status()
                .unwrap();
        }
        let describe = |kind, blob: &[u8]| json!({"mediaType": format!("application/vnd.cncf.flux.{kind}"), "digest": digest(blob), "size": blob.len()});
        let kind = "application/vnd.oci.image.manifest.v1+json";
        let manifest = json!({"schemaVersion": 2, "mediaType": kind, "config": describe("config.v1+json", b"{}"), "layers": [describe("content.v1.tar+gzip", layer)]});
        let request = client
            .put(root.join(&format!("manifests/{tag}")).unwrap())
            .header("content-type", kind)
            .body(manifest.to_string());
        request.send().await.unwrap().error_for_status().unwrap();
        digest(manifest.to_string().as_bytes())
    }
}
