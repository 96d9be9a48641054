//! The Lambda binary of release-report.

fn main() -> std::process::ExitCode {
    watchpost_runtime::host::lambda::<watchpost_release_report::Settings>()
}
