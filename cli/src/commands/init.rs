//! `watchpost init`

use std::{fs::File, io::Write, path::Path};

use anyhow::Context;
use watchpost_config::Source;

use crate::output::say;

pub fn run(path: Option<&Path>) -> anyhow::Result<()> {
    let path = path.unwrap_or(Source::DEFAULT_PATH.as_ref());
    let written = File::create_new(path).and_then(|mut file| file.write_all(include_bytes!("init.yaml")));
    written.with_context(|| format!("can't create {}", path.display()))?;
    say(format_args!("wrote {}; edit it, and then try `watchpost plan`", path.display()))
}
