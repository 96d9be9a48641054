//! The node tagger's Lambda binary.

fn main() -> std::process::ExitCode {
    watchpost_runtime::host::lambda::<watchpost_node_tagger::Settings>()
}
