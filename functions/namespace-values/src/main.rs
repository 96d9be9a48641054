//! The Lambda binary of namespace-values.

fn main() -> std::process::ExitCode {
    watchpost_runtime::host::lambda::<watchpost_namespace_values::Settings>()
}
