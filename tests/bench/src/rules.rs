//! Measures `watchpost test` on many tests that each span a week.

use std::{fmt::Write, time::Instant};

use watchpost_lab::{Lab, binary};

use crate::report::{Table, repeat};

const TESTS: usize = 100;
const RECIPES: &str = "certificates crashes failed-jobs not-ready rollouts previews team-namespaces";

/// A Node fails and a preview expires, with a restart and an hour's outage of the chat on the way.
const STEPS: &str = "
      - put: {apiVersion: v1, kind: Namespace, metadata: {name: pr, labels: {preview: 'true'}}}
      - put: {apiVersion: v1, kind: Node, metadata: {name: worker}, status: {conditions: [{type: Ready, status: Unknown}]}}
      - wait: 1d
      - expect: [{route: not-ready, contains: has not been Ready}]
      - forwarder: restart
      - wait: 5d
      - expect: [{route: previews, change: deleted}]
      - down: not-ready
      - delete: {kind: Node, name: worker}
      - wait: 1h
      - up: not-ready
      - wait: 23h
      - expect: [{route: not-ready, contains: is gone}]
";

pub async fn measure(lab: &Lab, table: &mut Table) {
    let config = lab.path("rules.yaml");
    lab.run(lab.command(binary("watchpost")).arg("init").args(RECIPES.split(' ')).args(["--config", &config])).await;
    let mut tests = String::from("tests:\n");
    for number in 0..TESTS {
        write!(tests, "  - name: week {number}\n    steps:{STEPS}").unwrap();
    }
    let tests = lab.write("weeks.test.yaml", tests);

    let [seconds] = repeat(async || {
        let began = Instant::now();
        let output = lab.command(binary("watchpost")).args(["test", &tests, "--config", &config]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
        [began.elapsed().as_secs_f64()]
    })
    .await;
    table.case("`watchpost test`: 100 tests of a week each, on seven recipes");
    table.at_most("Time, s", seconds, 1.0, "1");
}
