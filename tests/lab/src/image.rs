//! Builds the container image with buildah, and runs it. Bubblewrap stands in for the container runtime, and this
//! module for the kubelet.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::{Lab, Watchpost, binary, chart::Release, kube::Kube, repository, tool};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const WORKDIR: &str = "/scripts";

pub struct Image {
    root: String,
    /// The image's OCI configuration, such as its entrypoint, as the Dockerfile set it.
    pub settings: Value,
}

pub struct Container {
    pub forwarder: Watchpost,
    /// The folder that is mounted as the container's service account.
    account: String,
}

impl Image {
    pub async fn build(lab: &Lab) -> Self {
        let folder = lab.path("image");
        let mut build = lab.command(repository().join("tests/lab/image"));
        lab.run(build.arg(binary("watchpost")).arg(&folder).env("BUILDAH", tool("buildah"))).await;
        let described: Value = serde_json::from_slice(&fs::read(format!("{folder}/config.json")).unwrap()).unwrap();
        Self { root: format!("{folder}/root"), settings: described["OCIv1"]["config"].clone() }
    }

    pub fn has(&self, path: &str) -> bool {
        Path::new(&format!("{}{path}", self.root)).is_file()
    }

    /// Copies a program into the container's working folder, as a user's image built from ours would.
    pub fn add_program(&self, program: &Path) {
        let folder = PathBuf::from(format!("{}{WORKDIR}", self.root));
        fs::create_dir_all(&folder).unwrap();
        fs::copy(program, folder.join(program.file_name().unwrap())).unwrap();
    }

    /// Runs a release's Pod with its user, arguments, variables and mounts. The container shares the host's network.
    pub fn run(&self, lab: &Lab, kube: &Kube, release: &Release, token: &str) -> Container {
        let pod = &release.pod["spec"];
        let container = &pod["containers"][0];
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        let each = |list: &Value| list.as_array().unwrap().clone();

        let account = folder_with(lab, &[("ca.crt", &kube.certificate), ("namespace", "watchpost"), ("token", token)]);
        let config = folder_with(lab, &[("watchpost.yaml", &release.config)]);
        let [config_mount, scratch_mount] = &each(&container["volumeMounts"])[..] else {
            panic!("the lab knows only the volumes of a release with a script")
        };
        assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);

        let mut command = lab.command(tool("bwrap"));
        command.args(["--unshare-user", "--die-with-parent", "--cap-drop", "ALL", "--ro-bind", &self.root, "/"]);
        command.args(["--uid", &text(&pod["securityContext"]["runAsUser"])]);
        command.args(["--gid", &text(&pod["securityContext"]["runAsGroup"])]);
        for (folder, place) in [(&account, SERVICE_ACCOUNT), (&config, &text(&config_mount["mountPath"]))] {
            fs::create_dir_all(format!("{}{place}", self.root)).unwrap();
            command.args(["--ro-bind", folder, place]);
        }
        let scratch = text(&scratch_mount["mountPath"]);
        for place in [&scratch, "/dev"] {
            fs::create_dir_all(format!("{}{place}", self.root)).unwrap();
        }
        command.args(["--tmpfs", &scratch, "--dev", "/dev", "--chdir", WORKDIR]);
        for variable in each(&container["env"]) {
            command.env(text(&variable["name"]), text(&variable["value"]));
        }
        let (host, port) = kube.url.trim_start_matches("https://").split_once(':').unwrap();
        command.env("KUBERNETES_SERVICE_HOST", host).env("KUBERNETES_SERVICE_PORT", port).env_remove("HOME");
        command.args(each(&self.settings["Entrypoint"]).iter().map(text));
        command.args(each(&container["args"]).iter().map(text));
        Container { forwarder: lab.start(&mut command), account }
    }
}

impl Container {
    /// Replaces the service account's token atomically, as the kubelet does.
    pub fn replace_token(&self, token: &str) {
        let staged = format!("{}/staged", self.account);
        fs::write(&staged, token).unwrap();
        fs::rename(staged, format!("{}/token", self.account)).unwrap();
    }
}

fn folder_with(lab: &Lab, files: &[(&str, &str)]) -> String {
    let folder = lab.path("volume");
    fs::create_dir(&folder).unwrap();
    for (name, content) in files {
        fs::write(format!("{folder}/{name}"), content).unwrap();
    }
    folder
}
