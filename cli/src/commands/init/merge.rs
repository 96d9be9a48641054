//! Joins recipes into one file. It works on their lines, since a YAML parser would lose the comments.

use std::{iter::Peekable, str::Lines};

/// A line, with the comments above it and the deeper lines below it.
struct Block<'a> {
    comments: Vec<&'a str>,
    line: &'a str,
    children: Vec<Block<'a>>,
}

/// A line that several files have in the same place comes once, with all that each has below it.
pub fn merged<'a>(files: impl Iterator<Item = &'a str>) -> String {
    let mut whole = Vec::new();
    for file in files {
        merge(&mut whole, blocks(&mut file.lines().peekable(), 0));
    }
    let mut text = String::new();
    write(&whole, &mut text);
    text
}

/// Reads lines until one is indented by less than `depth`.
fn blocks<'a>(lines: &mut Peekable<Lines<'a>>, depth: usize) -> Vec<Block<'a>> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut blocks = Vec::new();
    let mut comments = Vec::new();
    while let Some(line) = lines.next_if(|line| indent(line) >= depth) {
        if line.trim_start().starts_with('#') {
            comments.push(line);
        } else {
            let comments = std::mem::take(&mut comments);
            blocks.push(Block { comments, line, children: self::blocks(lines, indent(line) + 1) });
        }
    }
    blocks
}

fn merge<'a>(whole: &mut Vec<Block<'a>>, more: Vec<Block<'a>>) {
    let known = whole.len();
    for mut block in more {
        match whole[..known].iter_mut().find(|same| same.line == block.line) {
            Some(same) => {
                // A comment that both have goes last, as the one that says what to set does.
                same.comments.retain(|comment| !block.comments.contains(comment));
                same.comments.append(&mut block.comments);
                merge(&mut same.children, block.children);
            }
            None => whole.push(block),
        }
    }
}

fn write(blocks: &[Block], text: &mut String) {
    for Block { comments, line, children } in blocks {
        for line in comments.iter().chain([line]) {
            text.extend([line, "\n"]);
        }
        write(children, text);
    }
}
