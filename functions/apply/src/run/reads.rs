//! Fresh reads of a rule's triggers, its source and its targets.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Mutex, PoisonError},
};

use jiff::Timestamp;
use serde_json::Value;
use watchpost_config::{Name, Watch};
use watchpost_event::Verbatim;
use watchpost_kubernetes::{Api, Error, Resource};
use watchpost_runtime::Failure;

use super::{Run, Standing};
use crate::{
    ownership::{self, TRIGGER_ANNOTATION},
    rule::Rule,
    target::{Address, Place},
};

/// What discovery has said, by cluster, `apiVersion` and kind.
pub(crate) type Kinds = Mutex<HashMap<[String; 3], Resource>>;

impl Run<'_> {
    /// The selected triggers whose target is at this address. `states` are states of that target, which name its trigger.
    pub(super) async fn triggers_of(&self, address: &Address, states: &[&Value]) -> Result<Vec<Value>, Failure> {
        let Some(target) = self.rule.target() else { return Ok(Vec::new()) };
        let namespace = address.namespace.as_deref();
        let mut found = Vec::new();
        if target.place == Place::Trigger {
            found = self.selected(namespace, Some(&address.name)).await?;
        } else if self.rule.is_for_each_namespace() {
            found = self.selected(None, Some(namespace.unwrap_or_default())).await?;
        } else if self.is_patch() {
            found = self.selected(namespace.filter(|_| target.place == Place::OwnNamespace), None).await?;
        } else {
            let annotations =
                states.iter().filter_map(|state| state["metadata"]["annotations"][TRIGGER_ANNOTATION].as_str());
            for trigger in annotations.collect::<BTreeSet<_>>().into_iter().filter_map(Address::parse) {
                found.extend(self.selected(trigger.namespace.as_deref(), Some(&trigger.name)).await?);
            }
        }
        let asks_for_it = |trigger: &Value| target.address(trigger).is_ok_and(|its| its == *address);
        found.retain(asks_for_it);
        // The trigger that it was made for has left, but another may ask for the same object.
        if found.is_empty() && !self.is_patch() && !self.rule.is_for_each_namespace() && target.may_be_shared() {
            let others = self.selected(namespace.filter(|_| target.place == Place::OwnNamespace), None).await?;
            found.extend(others.into_iter().find(asks_for_it));
        }
        Ok(found)
    }

    pub async fn standing(&self, trigger: &Address) -> Result<Standing, Failure> {
        let found = self.candidates(trigger.namespace.as_deref(), Some(&trigger.name)).await?.pop();
        found.map_or(Ok(Standing::Left), |object| self.judge(object).map_err(Failure::of_message))
    }

    /// The triggers that the rule acts on now. One on which a condition fails is left to its own event.
    pub(super) async fn selected(&self, namespace: Option<&str>, name: Option<&str>) -> Result<Vec<Value>, Failure> {
        let standings = self.candidates(namespace, name).await?.into_iter().map(|object| self.judge(object));
        Ok(standings
            .filter_map(|standing| if let Ok(Standing::Selected(trigger)) = standing { Some(trigger) } else { None })
            .collect())
    }

    /// The objects that match the rule's selectors. Only a list can try a field selector.
    async fn candidates(&self, namespace: Option<&str>, name: Option<&str>) -> Result<Vec<Value>, Failure> {
        let watch = &self.rule.route.watch;
        let fields = name.map_or_else(|| watch.field_selector.clone(), |name| watch.field_selector.and_named(name));
        let mut objects = self.list(watch, namespace, watch.label_selector.as_str(), fields.as_str()).await?;
        objects.retain(|object| {
            !watch.exclude_namespaces.iter().any(|excluded| object["metadata"]["namespace"] == **excluded)
        });
        Ok(objects)
    }

    fn judge(&self, object: Value) -> Result<Standing, String> {
        let Rule { when, at, skips_made_objects, .. } = self.rule;
        if !when
            .as_ref()
            .map_or(Ok(true), |when| when.holds(&object))
            .map_err(|reason| format!("`when` failed: {reason}"))?
        {
            return Ok(Standing::Left);
        }
        if let Some(at) = at {
            let Some(time) = at.text(&object).map_err(|reason| format!("`at` failed: {reason}"))? else {
                return Ok(Standing::Left);
            };
            let time: Timestamp = time.parse().map_err(|_| "`at` gives no timestamp")?;
            let now = self.context.now().try_into().unwrap_or_default();
            let wait = time.duration_since(self.connection.by_server_clock(now));
            if wait.is_positive() {
                return Ok(Standing::Early(wait));
            }
        }
        Ok(if object["metadata"]["deletionTimestamp"].is_string() {
            Standing::Untouched("it is being deleted")
        } else if *skips_made_objects && ownership::maker(&object).is_some() {
            Standing::Untouched("a rule has made it, so acting on it could go on for ever")
        } else {
            Standing::Selected(object)
        })
    }

    /// Null if the rule has no `from`, or that object is missing.
    pub(super) async fn source(&self) -> Result<Value, Failure> {
        let Some(watch) = &self.rule.source else { return Ok(Value::Null) };
        let address = Address {
            namespace: watch.namespaces.first().map(Name::to_string),
            name: watch.only_name.clone().unwrap_or_default(),
        };
        Ok(self.get(watch, &address).await?.unwrap_or_default())
    }

    pub async fn get(&self, kind: &Watch, address: &Address) -> Result<Option<Value>, Failure> {
        let found = self.api(kind, address.namespace.as_deref()).await?.get(&address.name).await?;
        Ok(found.map(|Verbatim(object)| object))
    }

    /// Lists in one namespace if the watch covers it, or else in all that it covers.
    pub async fn list(
        &self,
        watch: &Watch,
        namespace: Option<&str>,
        labels: &str,
        fields: &str,
    ) -> Result<Vec<Value>, Failure> {
        let resource = match self.discover(watch).await {
            Err(Error::UnknownKind(_)) => return Ok(Vec::new()),
            found => found?,
        };
        let covered = watch.namespaces.iter().map(|name| Some(&**name));
        let namespaces: Vec<_> = if watch.namespaces.is_empty() {
            vec![namespace]
        } else {
            covered.filter(|name| namespace.is_none() || *name == namespace).collect()
        };
        let mut objects = Vec::new();
        for namespace in namespaces {
            let api = self.connection.api(&watch.api_version, &resource.plural).within(namespace);
            for Verbatim(mut object) in api.list_where(labels, fields).await? {
                // The items of a list have no type.
                object["apiVersion"] = watch.api_version.as_str().into();
                object["kind"] = watch.kind.as_str().into();
                objects.push(object);
            }
        }
        Ok(objects)
    }

    /// The objects of a kind in a namespace, whose writes are only tried in a dry run.
    pub async fn api(&self, kind: &Watch, namespace: Option<&str>) -> Result<Api, Failure> {
        let resource = self.discover(kind).await?;
        if resource.namespaced != namespace.is_some() {
            let problem = if resource.namespaced { "needs a namespace" } else { "has no namespace" };
            return Err(Failure::of_message(format!("a {} {problem}; correct the rule", kind.kind)));
        }
        Ok(self.connection.api(&kind.api_version, &resource.plural).within(namespace).dry_run(self.context.dry_run))
    }

    async fn discover(&self, Watch { api_version, kind, .. }: &Watch) -> Result<Resource, Error> {
        let kinds = || self.apply.kinds.lock().unwrap_or_else(PoisonError::into_inner);
        let key = [self.cluster.into(), api_version.clone(), kind.clone()];
        if let Some(known) = kinds().get(&key) {
            return Ok(known.clone());
        }
        let resource = self.connection.discover(api_version, kind).await?;
        kinds().insert(key, resource.clone());
        Ok(resource)
    }
}
