//! The Lambda binary of script. A managed runtime starts it as an exec wrapper, and it ignores the arguments passed.

fn main() -> std::process::ExitCode {
    watchpost_runtime::host::lambda::<watchpost_script::Settings>()
}
