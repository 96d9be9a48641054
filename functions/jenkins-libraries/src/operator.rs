//! Libraries declared in the EDP Jenkins operator's objects.

mod address;
pub(crate) mod cleanup;
mod objects;
mod plan;
mod relay;

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde_json::{Value, json};
use watchpost_kubernetes::Error;
use watchpost_runtime::{Edit, Failure, Outcome};

use crate::{MAX_ROUNDS, Task, library::Library, script::Report, still_changing};
pub(crate) use address::url_of;
pub(crate) use objects::Jenkins;
use objects::SharedLibrary;
use plan::{Assignment, NamespacePlan, Observed, Prerequisites, Target};

pub(crate) const API: &str = "v2.edp.epam.com/v1";
const LIBRARIES: &str = "jenkinssharedlibraries";
const FINALIZER: &str = "shared_library.jenkins.finalizer.name";
const SUCCESS: &str = "success";

/// The list last sent to each Jenkins and the result, by the Jenkins' name.
type Sent = BTreeMap<String, (Vec<Library>, Result<Report, Failure>)>;

/// Reconciles a whole namespace. The namespace is read again after each step that writes, since another event may be
/// handled at the same time.
pub(crate) async fn reconcile(task: &Task<'_>) -> Result<Outcome, Failure> {
    let direct = task.settings().direct.as_ref();
    let needs = Prerequisites {
        exclusive: direct.is_none_or(|direct| direct.url.is_some()),
        admin_secret: direct.is_some_and(|direct| direct.credentials.is_none()),
        library_objects: direct.is_none(),
    };
    let mut edits = Vec::new();
    let mut sent = Sent::new();
    for _ in 0..MAX_ROUNDS {
        let observed = observe(task).await?;
        let plan = plan::plan(&observed, needs);
        let wrote = add_finalizers(task, &observed.libraries, &mut edits).await?
            || send_lists(task, &plan.targets, &mut sent, &mut edits).await;
        if (task.context.dry_run || !wrote) && conclude(task, &observed.libraries, &plan, &sent, &mut edits).await? {
            return Ok(outcome(task, &observed.libraries, &plan, &sent, edits));
        }
    }
    Ok(still_changing(edits))
}

async fn observe(task: &Task<'_>) -> Result<Observed, Failure> {
    let mut servers: Vec<Jenkins> = task.api(API, "jenkins").list("").await?;
    let mut libraries: Vec<SharedLibrary> = task.api(API, LIBRARIES).list("").await?;
    servers.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
    libraries.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));

    let mut terminating = false;
    if !servers.is_empty() && libraries.iter().any(SharedLibrary::is_leaving) {
        let namespace = task.connection.api("v1", "namespaces").metadata(task.namespace).await?;
        terminating = namespace.is_none_or(|namespace| namespace.deletion_timestamp.is_some());
    }
    let relay_owner = if task.settings().direct.is_none() { relay::relay_owner(task).await? } else { None };
    Ok(Observed { servers, libraries, terminating, relay_owner })
}

/// Adds our finalizer to the libraries that lack it. Returns true if it tried to write, so that the caller reads again.
async fn add_finalizers(task: &Task<'_>, libraries: &[SharedLibrary], edits: &mut Vec<Edit>) -> Result<bool, Failure> {
    let mut needed = false;
    for library in libraries.iter().filter(|library| !library.is_leaving() && !has_finalizer(library)) {
        set_finalizer(task, library, true, edits).await?;
        needed = !task.context.dry_run;
    }
    Ok(needed)
}

/// Sends each Jenkins its list, unless `sent` shows that it already has that list. Returns true if any was sent.
async fn send_lists(task: &Task<'_>, targets: &[Target<'_>], sent: &mut Sent, edits: &mut Vec<Edit>) -> bool {
    let mut any = false;
    for Target { jenkins, libraries, .. } in targets {
        if sent.get(&jenkins.metadata.name).is_none_or(|(earlier, _)| earlier != libraries) {
            let result = match task.settings().direct {
                Some(_) => task.run_directly(Some(jenkins), libraries.clone(), edits).await,
                None => relay::hand_over(task, jenkins, libraries.clone(), edits).await.map(|()| Report::default()),
            };
            sent.insert(jenkins.metadata.name.clone(), (libraries.clone(), result));
            any = true;
        }
    }
    any
}

/// The result for one library object. The reason in an `Err` becomes the object's status.
fn verdict(library: &SharedLibrary, assignment: &Assignment, plan: &NamespacePlan, sent: &Sent) -> Result<(), Outcome> {
    match assignment {
        Assignment::Free => Ok(()),
        Assignment::Waiting(reason) => Err(Outcome::waiting(reason)),
        Assignment::Invalid(reason) => Err(Failure::reject(reason).into()),
        Assignment::With(target) => {
            let report = sent[&plan.targets[*target].jenkins.metadata.name].1.as_ref().map_err(Failure::clone)?;
            let rejection = report.rejection(&library.spec.library).filter(|_| !library.is_leaving());
            rejection.map_or(Ok(()), |reason| Err(Failure::reject(reason).into()))
        }
    }
}

/// Writes each library's status, and removes the finalizer from deleted ones that are done. Returns false if an object
/// had changed since it was read.
async fn conclude(
    task: &Task<'_>,
    libraries: &[SharedLibrary],
    plan: &NamespacePlan<'_>,
    sent: &Sent,
    edits: &mut Vec<Edit>,
) -> Result<bool, Failure> {
    let mut current = true;
    for (library, assignment) in libraries.iter().zip(&plan.assignments) {
        current &= match verdict(library, assignment, plan, sent) {
            Ok(()) if library.is_leaving() => {
                !has_finalizer(library) || set_finalizer(task, library, false, edits).await?
            }
            Ok(()) => set_status(task, library, SUCCESS, edits).await?,
            Err(outcome) => set_status(task, library, &outcome.reason, edits).await?,
        };
    }
    Ok(current)
}

/// The event's outcome. It covers problems with the event's own object, and retryable failures of any Jenkins.
fn outcome(
    task: &Task<'_>,
    libraries: &[SharedLibrary],
    plan: &NamespacePlan,
    sent: &Sent,
    edits: Vec<Edit>,
) -> Outcome {
    let mut failures = Vec::new();
    for Target { jenkins, problems, .. } in &plan.targets {
        let is_own = task.is_about("Jenkins", &jenkins.metadata);
        let failure = sent[&jenkins.metadata.name].1.as_ref().err();
        failures.extend(failure.filter(|failure| is_own || failure.is_worth_retrying()).cloned());
        failures.extend(problems.iter().filter(|_| is_own).map(Failure::reject));
    }
    let own = libraries
        .iter()
        .zip(&plan.assignments)
        .find(|(library, _)| task.is_about("JenkinsSharedLibrary", &library.metadata));
    match own.map(|(library, assignment)| verdict(library, assignment, plan, sent)) {
        Some(Err(outcome)) if failures.is_empty() => outcome.with_changes(edits),
        _ => Outcome::partly(edits, &failures),
    }
}

fn has_finalizer(library: &SharedLibrary) -> bool {
    library.metadata.finalizers.iter().any(|finalizer| finalizer == FINALIZER)
}

async fn set_finalizer(
    task: &Task<'_>,
    library: &SharedLibrary,
    present: bool,
    edits: &mut Vec<Edit>,
) -> Result<bool, Failure> {
    let metadata = &library.metadata;
    let others = metadata.finalizers.iter().map(String::as_str).filter(|finalizer| *finalizer != FINALIZER);
    let finalizers: Vec<_> = others.chain(present.then_some(FINALIZER)).collect();
    let patch = json!({"metadata": {"resourceVersion": metadata.resource_version, "finalizers": finalizers}});
    let edit = edit(task, library, "finalizer", (!present).then_some(FINALIZER), present.then_some(FINALIZER));
    write(task, task.api(API, LIBRARIES).patch(&metadata.name, &patch), edit, edits).await
}

async fn set_status(
    task: &Task<'_>,
    library: &SharedLibrary,
    value: &str,
    edits: &mut Vec<Edit>,
) -> Result<bool, Failure> {
    if library.status["value"] == value {
        return Ok(true);
    }
    let patch = json!({"metadata": {"resourceVersion": library.metadata.resource_version}, "status": {"value": value}});
    let edit = edit(task, library, "status", library.status["value"].clone(), value);
    write(task, task.api(API, LIBRARIES).patch_status(&library.metadata.name, &patch), edit, edits).await
}

fn edit(task: &Task<'_>, library: &SharedLibrary, key: &str, from: impl Into<Value>, to: impl Into<Value>) -> Edit {
    Edit::new(format!("JenkinsSharedLibrary/{}/{}", task.namespace, library.metadata.name), key, from, to)
}

/// Makes a write, except in a dry run. Returns false if the object has changed or gone since it was read.
async fn write(
    task: &Task<'_>,
    call: impl Future<Output = Result<IgnoredAny, Error>>,
    edit: Edit,
    edits: &mut Vec<Edit>,
) -> Result<bool, Failure> {
    match if task.context.dry_run { Ok(IgnoredAny) } else { call.await } {
        Ok(IgnoredAny) => edits.push(edit),
        Err(error) if error.is(409) || error.is(404) => return Ok(false),
        Err(error) => return Err(error.into()),
    }
    Ok(true)
}
