//! A Node's label becomes an EC2 tag.

mod attachments;
mod batches;
mod pipeline;
mod removal;
mod rules;

/// A file whose tagger has these settings, and whose sink `out` is this.
fn config(sink: &str, settings: &str) -> String {
    let tuning = crate::support::QUICK;
    format!(
        "cluster: lab\nsinks: {{out: {sink}}}\nfunctions: {{node-tagger: {{sink: out, {settings}}}}}\ntuning: {{{tuning}}}"
    )
}

const STDOUT: &str = "{stdout: {}}";
