//! `watchpost merge`

use anyhow::ensure;
use watchpost_runtime::Settings;

use crate::{output::say, setup::Setup};

pub fn run(setup: &Setup) -> anyhow::Result<()> {
    let source = &setup.source;
    let routes = setup.config.functions.get("script").map(Settings::routes).unwrap_or_default();
    for script in routes.iter().filter_map(|route| route.name.strip_prefix("script.")) {
        let folder = source.folder_of(&["functions", "script", "scripts", script]);
        ensure!(
            folder == source.folder(),
            "the script {script} runs in {}, which one file can't say; \
             define it in a file in {}, and give its program's path from there",
            folder.display(),
            source.folder().display(),
        );
    }
    say(source.text().trim_start_matches('\n'))
}
