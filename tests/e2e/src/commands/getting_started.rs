//! Follows the page, and holds each command to the output that the page gives for it.

use std::fs;

use regex::Regex;
use watchpost_lab::{Lab, becomes, practice::Practice, repository};

use super::{MASKS, transcript};
use crate::manual::pages::Page;

fn masked(text: &str) -> String {
    let mask =
        |text: String, (pattern, mask): &(&str, &str)| Regex::new(pattern).unwrap().replace_all(&text, *mask).into();
    MASKS.iter().fold(text.trim().to_owned(), mask)
}

async fn follow(lab: &Lab, practice: &Practice, page: &str) {
    let mut in_background = Vec::new();
    for block in page.split("```").skip(1).step_by(2) {
        if let Some(yaml) = block.strip_prefix("yaml\n") {
            fs::write(practice.folder.join("teams.yaml"), yaml).unwrap();
        }
        for step in block.split("practice$ ").skip(1) {
            let (command, expected) = step.split_once('\n').unwrap();
            if let Some(command) = command.strip_suffix(" &") {
                in_background.push(lab.start(practice.shell(lab).args(["-c", &format!("exec {command}")])));
                continue;
            }
            // The reader has a terminal, and we have none.
            let looks_for_one = ["watchpost status", "watchpost tail"].iter().any(|verb| command.starts_with(verb));
            let command = if looks_for_one { format!("{command} --output text") } else { command.into() };
            let shown = async || masked(&transcript(lab.start(practice.shell(lab).args(["-c", &command]))).await);
            becomes(masked(&format!("{}\nexit 0", expected.trim_end())), shown).await;
        }
    }
    assert_eq!(in_background.len(), 3);
}

#[tokio::test]
async fn every_command_prints_what_the_page_says() {
    let lab = Lab::default();
    let practice = Practice::start(&lab).await;
    let page = fs::read_to_string(repository().join("docs/getting-started.md")).unwrap();
    tokio::select! {
        () = follow(&lab, &practice, &page) => {}
        never = practice.mirror() => match never {},
    }

    let readme = Page::read(repository().join("README.md"));
    let alert = readme.blocks().into_iter().find(|block| block.text.contains("keeps failing")).unwrap();
    assert!(page.contains(&alert.text), "the README's alert is the one that the channel got");
}
