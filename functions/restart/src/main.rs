//! The Lambda binary of restart.

fn main() -> std::process::ExitCode {
    watchpost_runtime::host::lambda::<watchpost_restart::Settings>()
}
