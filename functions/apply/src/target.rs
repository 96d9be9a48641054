//! The object that a rule writes. Its kind is literal, and no tenant can steer it into another namespace.

use serde_json::Value;
use watchpost_config::{List, Name, Watch};
use watchpost_event::{FieldPath, Identity, Step};
use watchpost_expression::{Expression, OBJECT, Part, Scope, Site, as_text};

pub(crate) const SOURCE: &str = "source";

pub(crate) type Body = watchpost_expression::Body<InRule>;

#[derive(Clone)]
pub(crate) struct InRule;

impl Site for InRule {
    const SCOPE: Scope = Scope { subject: "a template", variables: &[OBJECT, SOURCE], is_test: false };
}

/// The kinds that hold data or other objects, and so stay when their trigger leaves.
const NEVER_REMOVED: [&str; 4] = ["Namespace", "PersistentVolumeClaim", "PersistentVolume", "CustomResourceDefinition"];

pub(crate) struct Target {
    /// The target's kind, the namespaces that it can be in, and its name if that is literal.
    pub watch: Watch,
    pub place: Place,
    /// The manifest, with its templates.
    pub body: Body,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Place {
    /// The target is the trigger itself.
    Trigger,
    /// The trigger's namespace, or for a Namespace the one that it is.
    OwnNamespace,
    Namespace(Name),
    /// The kind has no namespaces.
    Cluster,
}

/// Where one target is.
#[derive(Clone, PartialEq)]
pub(crate) struct Address {
    pub namespace: Option<String>,
    pub name: String,
}

impl From<&Identity> for Address {
    fn from(object: &Identity) -> Self {
        Self { namespace: object.namespace.clone(), name: object.name.clone() }
    }
}

impl Address {
    pub fn of(object: &Value) -> Self {
        let metadata = &object["metadata"];
        Self { namespace: metadata["namespace"].as_str().map(Into::into), name: as_text(metadata["name"].clone()) }
    }

    /// `NAMESPACE/NAME`, with an empty namespace for a kind that has none.
    pub fn spelled(&self) -> String {
        format!("{}/{}", self.namespace.as_deref().unwrap_or_default(), self.name)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (namespace, name) = text.split_once('/')?;
        Some(Self {
            namespace: Some(namespace.to_owned()).filter(|namespace| !namespace.is_empty()),
            name: name.into(),
        })
    }
}

impl Target {
    /// A `patch` that names no object.
    pub fn trigger_itself(body: Body, trigger: &Watch) -> Result<Self, String> {
        check_shape(&body)?;
        if body.get("metadata").is_some_and(|metadata| metadata.get("name").or(metadata.get("namespace")).is_some()) {
            return Err("a `patch` that names another object needs its `apiVersion` and `kind` too".into());
        }
        Ok(Self { watch: trigger.clone(), place: Place::Trigger, body })
    }

    /// `resource` is the kind's plural, where that is irregular.
    pub fn named_in(body: Body, trigger: &Watch, resource: Option<Name>) -> Result<Self, String> {
        check_shape(&body)?;
        let required = |key| body.get(key).and_then(literal).ok_or(format!("the object needs a literal `{key}`"));
        let (api_version, kind) = (required("apiVersion")?.into(), required("kind")?.into());
        let name =
            body.get("metadata").and_then(|metadata| metadata.get("name")).ok_or("the object needs `metadata.name`")?;

        let own = if trigger.kind == "Namespace" { "object.metadata.name" } else { "object.metadata.namespace" };
        let place = match body.get("metadata").and_then(|metadata| metadata.get("namespace")) {
            None => Place::Cluster,
            Some(namespace) if let Some(name) = literal(namespace) => Place::Namespace(name.parse()?),
            Some(namespace) if only_expression(namespace) == Some(own) => Place::OwnNamespace,
            Some(_) => {
                return Err(format!(
                    "in a rule that watches the kind {}, `metadata.namespace` must be a literal name or just \
                     \"{{{{ {own} }}}}\", so that no tenant can choose it",
                    trigger.kind
                ));
            }
        };
        if place != Place::OwnNamespace && !is_from_identity(name) {
            return Err("outside the trigger's own namespace, `metadata.name` may read only the trigger's name, namespace and uid".into());
        }
        let namespaces = match &place {
            Place::OwnNamespace => trigger.namespaces.clone(),
            Place::Namespace(name) => [name.clone()].into_iter().collect(),
            Place::Trigger | Place::Cluster => List::default(),
        };
        let mut watch = Watch { api_version, kind, resource, namespaces, ..Watch::default() };
        if let Some(name) = literal(name) {
            watch = watch.named(name);
        }
        Ok(Self { watch, place, body })
    }

    /// A patch must find its target again once the trigger has gone, and must not let a tenant pick another's object.
    pub fn check_name_for_patch(&self) -> Result<(), &'static str> {
        let Some(name) = self.name().filter(|name| literal(name).is_none()) else { return Ok(()) };
        match self.place {
            Place::OwnNamespace if is_from_identity(name) => Ok(()),
            Place::Cluster
                if self.watch.kind == "Namespace" && only_expression(name) == Some("object.metadata.namespace") =>
            {
                Ok(())
            }
            Place::OwnNamespace => {
                Err("in a `patch`, `metadata.name` may read only the trigger's name, namespace and uid")
            }
            _ => Err("outside the trigger's own namespace, a `patch` needs a literal `metadata.name`"),
        }
    }

    fn name(&self) -> Option<&Body> {
        self.body.get("metadata")?.get("name")
    }

    /// Whether two triggers may well ask for the same object, since its name reads neither their names nor their uids.
    pub fn may_be_shared(&self) -> bool {
        let mut fields =
            self.name().into_iter().flat_map(Body::expressions).flat_map(|expression| expression.fields_of(OBJECT));
        !fields.any(|field| ["metadata.name", "metadata.uid"].contains(&&*field.to_string()))
    }

    pub fn is_ever_removed(&self) -> bool {
        !NEVER_REMOVED.contains(&self.watch.kind.as_str())
    }

    pub fn is_secret(&self) -> bool {
        is_secret(&self.watch)
    }

    pub fn namespace_for(&self, trigger: &Address) -> Option<String> {
        match &self.place {
            Place::Trigger => trigger.namespace.clone(),
            Place::OwnNamespace => Some(trigger.namespace.as_ref().unwrap_or(&trigger.name).clone()),
            Place::Namespace(name) => Some(name.to_string()),
            Place::Cluster => None,
        }
    }

    /// Where a trigger's target is.
    pub fn address(&self, trigger: &Value) -> Result<Address, String> {
        let of_trigger = Address::of(trigger);
        let Some(name) = self.name() else { return Ok(of_trigger) };
        let name = as_text(name.fill(&|expression| evaluate(expression, trigger, &Value::Null))?);
        Ok(Address { namespace: self.namespace_for(&of_trigger), name })
    }

    /// The paths that the manifest gives a value. A list counts as one value.
    pub fn written_paths(&self) -> Vec<FieldPath> {
        let mut paths = Vec::new();
        collect_paths(&self.body, &[], &mut paths);
        let is_address = |path: &FieldPath| {
            ["apiVersion", "kind", "metadata.name", "metadata.namespace"].contains(&&*path.to_string())
        };
        paths.retain(|path| !is_address(path));
        paths
    }
}

pub(crate) fn is_secret(watch: &Watch) -> bool {
    (watch.api_version.as_str(), watch.kind.as_str()) == ("v1", "Secret")
}

pub(crate) fn evaluate(expression: &Expression, trigger: &Value, source: &Value) -> Result<Value, String> {
    let value = expression.value(&[(OBJECT, trigger), (SOURCE, source)]);
    value.map_err(|reason| format!("`{}` failed: {reason}", expression.source()))
}

fn check_shape(body: &Body) -> Result<(), String> {
    if body.entries().is_empty() {
        return Err("write the object as a map, as in a manifest".into());
    }
    if body.get("status").is_some() {
        return Err("a rule can't write `status`".into());
    }
    let Some(metadata) = body.get("metadata") else { return Ok(()) };
    let is_allowed = |(key, _): &(String, Body)| ["name", "namespace", "labels", "annotations"].contains(&key.as_str());
    if metadata.entries().is_empty() || !metadata.entries().iter().all(is_allowed) {
        return Err("`metadata` is a map with no keys but `name`, `namespace`, `labels` and `annotations`".into());
    }
    if metadata.get("name").is_some_and(|name| name.expressions().any(|expression| expression.uses(SOURCE))) {
        return Err("`metadata.name` can't read `source`".into());
    }
    Ok(())
}

fn literal(body: &Body) -> Option<&str> {
    match body {
        Body::Text(template) if template.expressions().next().is_none() => Some(template.source()),
        _ => None,
    }
}

/// The expression, if that is the whole of a text.
fn only_expression(body: &Body) -> Option<&str> {
    match body {
        Body::Text(template) if let [Part::Value(only)] = &template.parts[..] => Some(only.source()),
        _ => None,
    }
}

fn is_from_identity(body: &Body) -> bool {
    let is_identity =
        |field: &FieldPath| ["metadata.name", "metadata.namespace", "metadata.uid"].contains(&&*field.to_string());
    body.expressions().all(|expression| expression.fields_of(OBJECT).iter().all(is_identity))
}

fn collect_paths(body: &Body, above: &[Step], paths: &mut Vec<FieldPath>) {
    if body.entries().is_empty() {
        paths.push(FieldPath::from_steps(above.to_vec()));
    }
    for (key, value) in body.entries() {
        collect_paths(value, &[above, &[Step::Key(key.clone())]].concat(), paths);
    }
}
