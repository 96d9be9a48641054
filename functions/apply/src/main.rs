//! The Lambda binary of apply.

fn main() -> std::process::ExitCode {
    watchpost_runtime::host::lambda::<watchpost_apply::Settings>()
}
