//! The Lambda binary of jenkins-libraries.

fn main() -> std::process::ExitCode {
    watchpost_runtime::host::lambda::<watchpost_jenkins_libraries::Settings>()
}
