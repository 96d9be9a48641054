//! The manual's pages, and the blocks of code in them.

use std::{fs, path::PathBuf};

use watchpost_lab::repository;

use super::examples::files_under;

pub struct Page {
    pub path: PathBuf,
    pub text: String,
}

pub struct Block {
    /// The page and line, for a failure's message.
    pub place: String,
    pub language: String,
    pub text: String,
}

pub fn all() -> Vec<Page> {
    let mut paths = files_under(&repository().join("docs"));
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    paths.extend(["README.md", "CHANGELOG.md"].map(|name| repository().join(name)));
    paths.into_iter().map(Page::read).collect()
}

pub fn blocks_in(languages: &[&str]) -> Vec<Block> {
    let blocks = all().into_iter().flat_map(|page| page.blocks());
    blocks.filter(|block| languages.contains(&block.language.as_str())).collect()
}

impl Page {
    pub fn read(path: PathBuf) -> Self {
        Self { text: fs::read_to_string(&path).unwrap(), path }
    }

    pub fn name(&self) -> String {
        self.path.strip_prefix(repository()).unwrap().display().to_string()
    }

    /// The text outside the blocks of code.
    pub fn prose(&self) -> String {
        self.text.split("```").step_by(2).collect()
    }

    pub fn blocks(&self) -> Vec<Block> {
        let mut blocks = Vec::new();
        let mut line = 1;
        for (index, part) in self.text.split("```").enumerate() {
            if index % 2 == 1 {
                let (language, text) = part.split_once('\n').unwrap();
                blocks.push(Block {
                    place: format!("{}:{line}", self.name()),
                    language: language.into(),
                    text: text.into(),
                });
            }
            line += part.matches('\n').count();
        }
        blocks
    }
}

#[test]
fn all_code_is_in_a_block_of_a_language_that_some_test_reads() {
    const CHECKED: [&str; 10] = ["sh", "console", "text", "yaml", "yml", "json", "hcl", "python", "dockerfile", "rust"];
    for page in all() {
        for Block { place, language, .. } in page.blocks() {
            assert!(CHECKED.contains(&language.as_str()), "{place} is in `{language}`");
        }
        assert!(!page.prose().contains("\n\n    "), "{} has indented code", page.name());
    }
}
