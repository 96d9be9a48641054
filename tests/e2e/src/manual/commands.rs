//! Every command in the manual is one that its program takes.
//!
//! The pages' worked examples are followed by tests of their own. Here each command runs by itself with no cluster, and
//! must get past its arguments. Of a program that the lab lacks, only the shell's syntax is checked.

use std::{fs, os::unix::fs::symlink};

use watchpost_lab::{Lab, binary, free_port, kube::kubeconfig, repository, tool};

use super::{
    matches,
    pages::{Block, blocks_in},
};
use crate::commands::transcript;

/// The shell's own commands and its everyday tools, and programs that need an account or a daemon.
const ONLY_SYNTAX: [&str; 18] = [
    "aws",
    "cat",
    "cd",
    "cosign",
    "cp",
    "docker",
    "export",
    "gh",
    "git",
    "grep",
    "jq",
    "kill",
    "pinned-images",
    "pip",
    "rustup",
    "sed",
    "tail",
    "terraform",
];
const CONFIGURATION: &str = "cluster: prod\nfunctions: {release-report: {sink: local}}\n";

/// The lines of a block that the reader types.
fn lines(block: &Block) -> Vec<String> {
    let text = block.text.replace("\\\n", " ");
    let typed = if block.language == "sh" { text.lines().collect() } else { matches(r"(?m)^\w*\$ (.*)$", &text) };
    typed.into_iter().map(Into::into).collect()
}

/// Each command of a line, as its words, without redirections or variables before it.
fn commands(line: &str) -> Vec<Vec<String>> {
    let words = shlex::split(line).unwrap();
    let command = |words: &[String]| {
        let words = words.iter().skip_while(|word| word.contains('='));
        words.take_while(|word| !word.ends_with('>')).cloned().collect::<Vec<_>>()
    };
    let parts = words.split(|word| ["|", "&&", "&"].contains(&word.as_str()));
    parts.map(command).filter(|words| !words.is_empty()).collect()
}

struct Trial {
    lab: Lab,
    /// Names a cluster at a closed port of ours.
    kubeconfig: String,
}

impl Trial {
    /// `Err` says what is wrong with the command.
    async fn check(&self, program: &str, args: &[&str]) -> Result<(), String> {
        match (program, args) {
            ("watchpost", _) => self.watchpost(args).await,
            ("helm", ["install", rest @ ..]) => self.tool("helm", &[&["template"], rest].concat(), "exit 0").await,
            ("helm" | "kubectl", _) => self.tool(program, args, "refused").await,
            ("cargo", _) => named_in("cli/Cargo.toml", r"--features (\S+)", args, |feature| format!("\n{feature} = [")),
            ("sam", _) => named_in("infra/sam/template.yaml", r"(\w+)=", args, |name| format!("\n  {name}:")),
            _ if ONLY_SYNTAX.contains(&program) || repository().join(program).is_file() => Ok(()),
            _ => Err("no test knows this program".into()),
        }
    }

    /// With no configuration and no cluster, most commands fail. But only a bad command line gives the exit code 2.
    async fn watchpost(&self, args: &[&str]) -> Result<(), String> {
        let mut command = self.lab.command(binary("watchpost"));
        let said = transcript(self.lab.start(command.args(args).current_dir(self.lab.folder("empty")))).await;
        if said.ends_with("exit 2") { Err(said) } else { Ok(()) }
    }

    /// Runs a tool beside the chart and the files that the pages have made by then.
    async fn tool(&self, name: &str, args: &[&str], expected: &str) -> Result<(), String> {
        let folder = self.lab.folder("checkout");
        symlink(repository().join("infra"), format!("{folder}/infra")).unwrap();
        for file in ["watchpost.yaml", "merged.yaml"] {
            fs::write(format!("{folder}/{file}"), CONFIGURATION).unwrap();
        }
        fs::write(format!("{folder}/watchpost-values.yaml"), format!("config: {CONFIGURATION:?}")).unwrap();

        let mut command = self.lab.command(tool(name));
        command.args(args).current_dir(folder).env("KUBECONFIG", &self.kubeconfig);
        let said = transcript(self.lab.start(&mut command)).await;
        if said.contains(expected) { Ok(()) } else { Err(said) }
    }
}

/// Checks that a file defines each name that `pattern` finds in the arguments. A find may be a list with commas.
fn named_in(file: &str, pattern: &str, args: &[&str], definition: fn(&str) -> String) -> Result<(), String> {
    let text = fs::read_to_string(repository().join(file)).unwrap();
    let args = args.join(" ");
    let mut names = matches(pattern, &args).into_iter().flat_map(|list| list.split(','));
    names.find(|name| !text.contains(&definition(name))).map_or(Ok(()), |name| Err(format!("{file} has no {name}")))
}

#[tokio::test]
async fn every_command_is_one_that_its_program_takes() {
    let lab = Lab::default();
    let nowhere = format!("https://127.0.0.1:{}", free_port());
    let trial = Trial { kubeconfig: lab.write("kubeconfig", kubeconfig(&nowhere, None, "token")), lab };
    assert!(trial.check("watchpost", &["plan", "--outptu", "json"]).await.is_err());
    assert!(trial.check("kubectl", &["get", "pods", "--selektor", "a"]).await.is_err());

    let mut checked = 0;
    let mut failures = Vec::new();
    for block in blocks_in(&["sh", "console"]) {
        let lines = lines(&block);
        trial.lab.run(trial.lab.command("bash").args(["-n", "-c", &lines.join("\n")])).await;
        for words in lines.iter().flat_map(|line| commands(line)) {
            let words: Vec<_> = words.iter().map(String::as_str).collect();
            if let Err(reason) = trial.check(words[0], &words[1..]).await {
                failures.push(format!("{}: {}\n{reason}", block.place, words.join(" ")));
            }
            checked += 1;
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    assert!(checked >= 150, "only {checked} were found");
}
