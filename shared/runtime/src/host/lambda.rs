//! AWS Lambda, behind an SQS event source mapping with `ReportBatchItemFailures`.

mod metrics;

use std::{
    env,
    io::{self, Write},
    marker::PhantomData,
    process::ExitCode,
    time::{Duration, SystemTime},
};

use anyhow::Context as _;
use aws_lambda_events::sqs::{SqsBatchResponse, SqsMessage};
use lambda_runtime::{LambdaEvent, service_fn};
use serde::{
    Deserialize,
    de::{IgnoredAny, MapAccess},
};
use serde_json::{Value, json};
use tokio::time::Instant;
use watchpost_cloud::Fleet;
use watchpost_config::{Config, Source};
use watchpost_queue::Delivery;
use watchpost_telemetry::Telemetry;

use super::run_to_end;
use crate::{Catalog, Context, Functions, Named, Runner, Settings, entries::EntrySecrets};

/// The whole `main` of a Lambda binary: serves the function whose settings are `S`.
pub fn lambda<S: Named>() -> ExitCode {
    #[cfg(feature = "aws")]
    watchpost_cloud::aws::read_roots_early();
    run_to_end(S::NAME, async |telemetry| on_lambda(&configured::<S>()?, telemetry).await)
}

/// A catalog of one function. A Lambda shares its file with other functions, whose settings it skips.
struct Only<S>(PhantomData<S>);

impl<S: Named> Catalog for Only<S> {
    fn read<'de, A: MapAccess<'de>>(name: &str, section: &mut A) -> Result<Option<Box<dyn Settings>>, A::Error> {
        if name == S::NAME {
            Ok(Some(Box::new(section.next_value::<S>()?)))
        } else {
            section.next_value::<IgnoredAny>().map(|_| None)
        }
    }
}

fn configured<S: Named>() -> anyhow::Result<Runner> {
    let source = Source::find(None)?;
    let mut config = Config::<Functions<Only<S>>>::parse_and(&source, |config| config.functions.diagnostics())?;
    config.functions.take_folders_from(&source);
    let settings =
        config.functions.get(S::NAME).with_context(|| format!("the configuration has no functions.{}", S::NAME))?;
    for warning in settings.warnings() {
        tracing::warn!(function = S::NAME, warning, "check the configuration");
    }
    let dry_run = env::var("WATCHPOST_DRY_RUN").map_or(Ok(false), |text| text.parse()).context("WATCHPOST_DRY_RUN")?;
    settings.check_machine().map_err(anyhow::Error::msg)?;
    EntrySecrets::require_one_usable(&settings.secrets()).map_err(anyhow::Error::msg)?;
    let runner = Runner::new(S::NAME, settings.start(), Context::new(Fleet::new(&config.clusters), dry_run));
    let routes = settings.routes().into_iter().map(|route| route.name.to_string());
    Ok(runner.needing(settings.needs("")).only_for_routes(routes.chain([S::NAME.into()])))
}

pub(crate) async fn on_lambda(runner: &Runner, telemetry: &Telemetry) -> anyhow::Result<()> {
    let is_lambda = env::var_os("AWS_LAMBDA_RUNTIME_API").is_some();
    anyhow::ensure!(is_lambda, "this is not AWS Lambda; here, run {} with `work` or `serve`", runner.name());
    let handler = service_fn(async |invocation| {
        let reply = handle(runner, invocation).await;
        telemetry.flush();
        Ok::<_, lambda_runtime::Error>(reply)
    });
    lambda_runtime::run(handler).await.map_err(anyhow::Error::from_boxed)
}

/// A batch from SQS, or a question from `watchpost doctor --deployed`.
#[derive(Deserialize)]
struct Invocation {
    #[serde(rename = "Records")]
    records: Vec<SqsMessage>,
    #[serde(rename = "selfCheck")]
    cluster_to_check: Option<String>,
}

async fn handle(runner: &Runner, LambdaEvent { payload, context }: LambdaEvent<Invocation>) -> Value {
    // A timeout would redeliver the finished messages too, so stop in time to reply.
    let left = context.deadline().duration_since(SystemTime::now()).unwrap_or_default();
    let deadline = Instant::now() + left.saturating_sub((left / 5).min(Duration::from_secs(2)));
    if let Some(cluster) = payload.cluster_to_check {
        return json!({"remarks": runner.check_itself(&cluster, deadline).await.remarks()});
    }

    let deliveries: Vec<_> = (payload.records.into_iter())
        .map(|record| {
            Delivery::new(record.message_id.unwrap_or_default(), record.body.unwrap_or_default())
                .with_sqs_attributes(|name| record.attributes.get(name))
        })
        .collect();
    let outcomes = runner.run(&deliveries, deadline).await;

    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    if !runner.is_dry_run() {
        let counts = metrics::count(&deliveries, &outcomes, |cluster| runner.failed_checks(cluster));
        for line in metrics::lines(&context.env_config.function_name, counts, now) {
            // A lost metric must not fail finished work.
            writeln!(io::stdout(), "{line}").ok();
        }
    }

    let mut reply = SqsBatchResponse::default();
    for (delivery, outcome) in deliveries.into_iter().zip(outcomes) {
        if runner.is_dry_run() || !outcome.is_acknowledged() {
            reply.add_failure(delivery.id);
        }
    }
    json!(reply)
}
