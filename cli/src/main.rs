//! The `watchpost` command.

fn main() -> std::process::ExitCode {
    watchpost::main()
}
