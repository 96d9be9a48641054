//! `watchpost forward` alone, for a file in which no function is `local`.

fn main() -> std::process::ExitCode {
    watchpost::lean_main()
}
