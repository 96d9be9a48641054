//! Runs one program to its end, in bounded time and memory whatever the program does.

use std::{
    future::pending,
    io,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    time::Duration,
};

use futures::FutureExt;
use tokio::{
    io::AsyncWriteExt,
    process::{ChildStderr, ChildStdin, ChildStdout},
    time::{Instant, sleep, timeout},
};

use crate::{
    ending::{End, Ending},
    group::{Group, TIME_TO_STOP, wait_for_abandoned},
    output::{Log, TooMuchOutput},
    reaper,
    scratch::Scratch,
};

/// How long child processes may outlive the program. For example, a `tee` on its output ends just after it does.
const GRACE: Duration = Duration::from_secs(1);

/// The time to stop the program comes out of `time_left`. Dropping the future stops the program too.
pub(crate) async fn run(
    mut command: Command,
    input: &str,
    scratch: Scratch,
    log: &Log<'_>,
    time_left: Duration,
) -> io::Result<Ending> {
    let deadline = Instant::now() + time_left;
    wait_for_abandoned().await;
    let time_left = deadline.saturating_duration_since(Instant::now());

    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let (mut child, status) = reaper::spawn(&mut command)?;
    let group = Group::of(&child, scratch);
    let stdin = ChildStdin::from_std(child.stdin.take().expect("it is piped"))?;
    let stdout = ChildStdout::from_std(child.stdout.take().expect("it is piped"))?;
    let stderr = ChildStderr::from_std(child.stderr.take().expect("it is piped"))?;

    let (mut last_output, mut last_error) = (Vec::new(), Vec::new());
    let end = {
        let copy_streams = async {
            let output = log.follow("stdout", stdout, &mut last_output);
            let errors = log.follow("stderr", stderr, &mut last_error);
            tokio::try_join!(feed(stdin, input), output, errors)
        };
        let streams = copy_streams.shared();
        let time_to_stop = TIME_TO_STOP.min(time_left / 4);
        let mut end = tokio::select! {
            Ok(status) = status => End::Exited(status),
            Err(TooMuchOutput) = streams.clone() => End::TooMuchOutput,
            () = sleep(time_left.saturating_sub(time_to_stop)) => End::OutOfTime,
        };
        if let End::Exited(status) = end {
            // A daemon that has left the process group can be detected only by a pipe that it holds open.
            match timeout(GRACE, async { tokio::join!(streams.clone(), group.wait_until_empty()).0 }).await {
                Ok(Err(TooMuchOutput)) => end = End::TooMuchOutput,
                Err(_) if status.success() => end = End::LeftChildren,
                _ => {}
            }
        }
        // What the program prints as it stops still goes to the log.
        tokio::select! {
            biased;
            () = streams.then(|_| pending()) => {}
            () = group.stop(time_to_stop) => {}
        }
        end
    };
    Ok(Ending { end, last_line: log.presentable(&last_error) })
}

/// Writes the event to standard input. Errors are ignored, since a program may use the variables and never read it.
async fn feed(mut stdin: ChildStdin, input: &str) -> Result<(), TooMuchOutput> {
    // A shell's `read` fails on a line with no newline.
    stdin.write_all(format!("{input}\n").as_bytes()).await.ok();
    Ok(())
}
