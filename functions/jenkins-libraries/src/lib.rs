//! Keeps a Jenkins server's global Pipeline libraries equal to those declared in Kubernetes.
//!
//! Libraries come from the EDP operator's objects or from ConfigMaps. Either way they become one Groovy script, which
//! is relayed to the operator or run directly. Every event reconciles its whole namespace, because Jenkins takes the
//! list of libraries as a whole.

mod config_maps;
mod direct;
mod library;
mod operator;
mod script;
mod settings;

use watchpost_event::Event;
use watchpost_kubernetes::{Api, Connection, Meta};
use watchpost_runtime::{Checkup, Context, Edit, Failure, Function, Outcome, async_trait};

use direct::{Console, Login};
use library::Library;
use operator::Jenkins;
use script::{Document, Report};
use settings::DeclaredBy;
pub use settings::Settings;

/// How many times one event may read its namespace. Up to three reads are normal when nothing else is changing.
const MAX_ROUNDS: usize = 10;
const UNTRUSTED: &str = "not in a trusted namespace";

/// The outcome after `MAX_ROUNDS`. No retry is needed: the objects that keep changing are watched, so an event will
/// follow.
fn still_changing(edits: Vec<Edit>) -> Outcome {
    Outcome::waiting("the libraries are still changing").with_changes(edits)
}

struct JenkinsLibraries {
    settings: Settings,
    console: Console,
}

impl JenkinsLibraries {
    fn new(settings: Settings) -> Self {
        Self { settings, console: Console::default() }
    }

    /// Returns `None` outside the trusted namespaces. The routes filter by namespace too, but an event could be forged.
    async fn task<'a>(&'a self, event: &'a Event, context: &'a Context) -> Result<Option<Task<'a>>, Failure> {
        let namespace = event.object.namespace.as_deref().filter(|namespace| self.settings.trusts(namespace));
        let Some(namespace) = namespace else { return Ok(None) };
        Ok(Some(Task { function: self, event, context, namespace, connection: context.connection(event).await? }))
    }
}

#[async_trait]
impl Function for JenkinsLibraries {
    async fn handle(&self, event: &Event, context: &Context) -> Result<Outcome, Failure> {
        let Some(task) = self.task(event, context).await? else { return Ok(Outcome::skipped(UNTRUSTED)) };
        match self.settings.source {
            DeclaredBy::Operator => operator::reconcile(&task).await,
            DeclaredBy::ConfigMaps => config_maps::reconcile(&task).await,
        }
    }

    async fn examine(&self, cluster: &str, context: &Context, checkup: &mut Checkup) {
        let Some(direct) = &self.settings.direct else { return };
        let (Some(url), Some(credentials)) = (&direct.url, &direct.credentials) else {
            return checkup.note("each Jenkins and its login are found from an event, so none was tried");
        };
        // The runtime has reported a missing connection already.
        let Ok(Some(connection)) = context.fleet.connection(cluster).await else { return };
        let signed_in = async {
            let login = Login::read(credentials, &connection, &context.fleet).await?;
            let dry_run_of_nothing = Document::new(cluster, "", Vec::new(), true);
            self.console.run(direct, url, &login, &dry_run_of_nothing).await
        };
        let fix = "correct `url` and `credentials`, and give that login Overall/Administer";
        checkup.check(signed_in.await.map(|_| "Jenkins runs its scripts"), fix);
    }

    async fn clean_up(&self, event: &Event, context: &Context, purge: bool) -> Result<Outcome, Failure> {
        let Some(task) = self.task(event, context).await? else { return Ok(Outcome::skipped(UNTRUSTED)) };
        let mut edits = Vec::new();
        let done = match (self.settings.source, event.object.kind.as_str()) {
            (DeclaredBy::ConfigMaps, _) if purge => task.run_directly(None, Vec::new(), &mut edits).await.map(drop),
            (DeclaredBy::Operator, "Jenkins") if purge => {
                operator::cleanup::withdraw_libraries(&task, &mut edits).await
            }
            (DeclaredBy::Operator, "JenkinsSharedLibrary") => {
                operator::cleanup::release_library(&task, &mut edits).await
            }
            _ => Ok(()),
        };
        Ok(Outcome::partly(edits, done.err().as_slice()))
    }
}

/// The handling of one event.
struct Task<'a> {
    function: &'a JenkinsLibraries,
    event: &'a Event,
    context: &'a Context,
    namespace: &'a str,
    connection: Connection,
}

impl Task<'_> {
    fn settings(&self) -> &Settings {
        &self.function.settings
    }

    fn api(&self, api_version: &str, plural: &str) -> Api {
        self.connection.api(api_version, plural).within(self.namespace)
    }

    fn is_about(&self, kind: &str, object: &Meta) -> bool {
        self.event.object.kind == kind && self.event.object.name == object.name
    }

    /// Runs the script on Jenkins. What the settings leave out comes from the Jenkins object.
    async fn run_directly(
        &self,
        jenkins: Option<&Jenkins>,
        libraries: Vec<Library>,
        edits: &mut Vec<Edit>,
    ) -> Result<Report, Failure> {
        let unset = || Failure::retry("the settings name no Jenkins to call");
        let direct = self.settings().direct.as_ref().ok_or_else(unset)?;
        let url = match &direct.url {
            Some(url) => url.clone(),
            None => operator::url_of(self, jenkins.ok_or_else(unset)?).await?,
        };
        if direct.url.is_none() && !direct.allows(&url) {
            return Err(Failure::reject(format!("{} is not under any of `allowedUrls`", *url)));
        }
        let login = match &direct.credentials {
            Some(credentials) => Login::read(credentials, &self.connection, &self.context.fleet).await?,
            None => {
                Login::from_secret(
                    &self.connection,
                    self.namespace,
                    &jenkins.ok_or_else(unset)?.status.admin_secret_name,
                )
                .await?
            }
        };
        let document = Document::new(&self.event.cluster, self.namespace, libraries, self.context.dry_run);
        let report = self.function.console.run(direct, &url, &login, &document).await?;
        edits.extend(report.differences.iter().map(|difference| difference.edit(url.as_str())));
        Ok(report)
    }
}
