//! Server-side apply, one stage at a time: dry-run every object, then write only those that would change.

use serde_json::Value;
use watchpost_kubernetes::{Api, Connection, Error};
use watchpost_runtime::{Edit, Failure};

use crate::{
    FIELD_MANAGER, NAMESPACE,
    credentials::keep_live_type,
    holder::manager_of,
    manifest::keep_live_selector,
    readiness::{Blocker, blocker},
    yaml::{text, title},
};

/// Why an install stops for now.
pub(crate) enum Halt {
    Waiting(Blocker),
    Failed(Failure),
}

impl<E: Into<Failure>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// An object after its dry run. `api` is `None` if the object will not be written.
pub(crate) struct Checked {
    api: Option<Api>,
    object: Value,
    live: Option<Value>,
    differs: bool,
}

pub(crate) struct Applier<'a> {
    connection: &'a Connection,
    dry_run: bool,
    /// The objects that were created or configured. The edits omit their content, which may be secret.
    pub edits: Vec<Edit>,
    pub unchanged: Vec<String>,
    /// A message for each object that Flux itself manages, naming its manager. We don't write those objects.
    pub left_alone: Vec<String>,
}

impl<'a> Applier<'a> {
    pub fn new(connection: &'a Connection, dry_run: bool) -> Self {
        Self { connection, dry_run, edits: Vec::new(), unchanged: Vec::new(), left_alone: Vec::new() }
    }

    pub async fn apply(&mut self, stage: Vec<Value>) -> Result<(), Halt> {
        self.write(self.try_dry_run(stage).await?).await
    }

    /// Dry-runs every object of a stage. If the server refuses one, the whole stage fails before anything is written.
    pub async fn try_dry_run(&self, stage: Vec<Value>) -> Result<Vec<Checked>, Halt> {
        let mut steps = Vec::new();
        for object in stage {
            steps.push(self.rehearse_one(object).await?);
        }
        Ok(steps)
    }

    async fn rehearse_one(&self, mut object: Value) -> Result<Checked, Halt> {
        let api_version = text(&object, "/apiVersion");
        let name = text(&object, "/metadata/name").to_owned();
        // Discovery is repeated for each object, since an earlier stage may have installed the CRD for its kind.
        let api = match self.connection.discover(api_version, text(&object, "/kind")).await {
            Err(Error::UnknownKind(_)) if self.dry_run => {
                return Ok(Checked { api: None, object, live: None, differs: true });
            }
            Err(Error::UnknownKind(message)) => return Err(Halt::Waiting(Blocker { message, since: None })),
            resource => {
                let resource = resource?;
                let namespace = object["metadata"]["namespace"].as_str().unwrap_or(NAMESPACE);
                self.connection.api(api_version, &resource.plural).within(resource.namespaced.then_some(namespace))
            }
        };
        let live: Option<Value> = api.get(&name).await?;
        if live.as_ref().and_then(manager_of).is_some() {
            return Ok(Checked { api: None, object, live, differs: false });
        }
        if let Some(live) = &live {
            keep_live_selector(&mut object, live)?;
            keep_live_type(&mut object, live)?;
        }
        let differs = match api.apply(&name, &object, FIELD_MANAGER, true).await {
            // The object's namespace is missing, because a dry run does not create it in the earlier stage.
            Err(error) if self.dry_run && error.is(404) => true,
            result => {
                Some(without_volatile_fields(result.map_err(|error| refusal(&object, error))?))
                    != live.clone().map(without_volatile_fields)
            }
        };
        Ok(Checked { api: Some(api), object, live, differs })
    }

    /// Writes a stage, and checks once whether it is ready. A dry run goes on as if it were.
    pub async fn write(&mut self, steps: Vec<Checked>) -> Result<(), Halt> {
        let mut first_blocker = None;
        for Checked { api, object, mut live, differs } in steps {
            if differs {
                let edit = Edit::new(
                    title(&object),
                    "object",
                    live.as_ref().map(|_| "live"),
                    if live.is_some() { "configured" } else { "created" },
                );
                if let Some(api) = api.filter(|_| !self.dry_run) {
                    live = Some(
                        api.apply(text(&object, "/metadata/name"), &object, FIELD_MANAGER, false)
                            .await
                            .map_err(|error| refusal(&object, error))?,
                    );
                }
                self.edits.push(edit);
            } else if let Some(holder) = live.as_ref().and_then(manager_of) {
                self.left_alone.push(holder);
            } else {
                self.unchanged.push(title(&object));
            }
            first_blocker = first_blocker.or_else(|| blocker(live.as_ref()?));
        }
        first_blocker.filter(|_| !self.dry_run).map_or(Ok(()), |blocker| Err(Halt::Waiting(blocker)))
    }
}

/// Removes the fields that change with every write or between two reads, so that objects can be compared.
fn without_volatile_fields(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.remove("status");
    }
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| !["managedFields", "resourceVersion", "generation"].contains(&key.as_str()));
    }
    object
}

fn refusal(object: &Value, error: Error) -> Failure {
    // The server answers 500 to a field that the kind doesn't have.
    let is_malformed = error.is(400) || error.to_string().contains("failed to create typed patch object");
    if is_malformed { Failure::reject(error) } else { error.into() }.about(title(object))
}
