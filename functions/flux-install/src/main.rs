//! The Lambda binary of flux-install.

fn main() -> std::process::ExitCode {
    watchpost_runtime::host::lambda::<watchpost_flux_install::Settings>()
}
