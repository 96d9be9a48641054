//! A route's `when`, `until`, `at` and `groupBy`, and what they say of one object.

use jiff::Timestamp;
use serde_json::Value;
use watchpost_config::{Diagnostic, Route};
use watchpost_event::{FieldPath, Identity, Projected, View};
use watchpost_expression::{Condition, RouteKey};

use crate::{object::ObjectId, time::Time};

pub(crate) struct Selector {
    when: Option<Condition>,
    until: Option<Condition>,
    at: Option<Condition>,
    group_by: Option<Condition>,
    /// The part of an object that these are evaluated on. `None` if the payload will do, which saves a second pass.
    view: Option<View>,
}

/// Whether a route wants an object as it is now.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Match {
    /// `when` holds.
    Yes(Placement),
    /// Neither `when` nor `until` holds, so the object stays selected or not, as it was.
    AsBefore(Placement),
    No,
    /// An expression has failed for this reason, so the object stays as it was.
    Failed(String),
}

/// What `at` and `groupBy` say of an object.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Placement {
    pub not_before: Option<Time>,
    pub group: Option<ObjectId>,
}

impl Selector {
    pub fn compile(route: &Route) -> Result<Self, Diagnostic> {
        let blanks_secrets = route.projection().blanks_secrets();
        let compile = |key, source: &str| {
            let condition = Condition::compile(key, source)?;
            if blanks_secrets {
                condition.check_reads_no_secret_value()?;
            }
            condition.check_indexes(&route.fields).map(|()| condition)
        };
        let if_given = |key: RouteKey| {
            key.of(route).map(|source| compile(key, source).map_err(|problem| source.diagnostic(problem))).transpose()
        };
        let mut selector = Self {
            when: if_given(RouteKey::When)?,
            until: if_given(RouteKey::Until)?,
            at: if_given(RouteKey::At)?,
            group_by: if_given(RouteKey::GroupBy)?,
            view: None,
        };
        let is_payload_unfit = blanks_secrets || route.carried.hides_fields;
        if selector.conditions().any(|condition| is_payload_unfit || !condition.is_served_by(&route.fields)) {
            let paths = selector.conditions().flat_map(Condition::paths).collect();
            selector.view = Some(View::new(&route.watch.api_version, &route.watch.kind, paths, blanks_secrets));
        }
        Ok(selector)
    }

    pub fn conditions(&self) -> impl Iterator<Item = &Condition> {
        [&self.when, &self.until, &self.at, &self.group_by].into_iter().flatten()
    }

    /// The paths that the conditions read beyond the route's fields.
    pub fn paths(&self) -> &[FieldPath] {
        self.view.as_ref().map_or(&[], View::paths)
    }

    /// Whether the server need send nothing but `metadata`.
    pub fn needs_only_metadata(&self) -> bool {
        self.view.as_ref().is_none_or(View::needs_only_metadata)
    }

    /// Judges an object, which is given as it came and, if that could be done, pruned.
    pub fn judge(&self, identity: &Identity, pruned: Option<&Projected>, json: &[u8]) -> Match {
        if self.conditions().next().is_none() {
            return Match::Yes(Placement::default());
        }
        let viewed = self.view.as_ref().map(|view| view.apply(json));
        match (&viewed, pruned) {
            (Some(Ok(object)), _) => self.evaluate(identity, object),
            (None, Some(pruned)) => self.evaluate(identity, pruned.object()),
            _ => Err("the fields that it reads nest too deep".into()),
        }
        .unwrap_or_else(Match::Failed)
    }

    fn evaluate(&self, identity: &Identity, object: &Value) -> Result<Match, String> {
        let holds = self.when.as_ref().map_or(Ok(true), |when| when.holds(object))?;
        if !holds && self.until.as_ref().map_or(Ok(true), |until| until.holds(object)).map_err(of("until"))? {
            return Ok(Match::No);
        }
        let mut placement = Placement::default();
        if let Some(at) = &self.at {
            let Some(text) = at.text(object).map_err(of("at"))? else { return Ok(Match::No) };
            let time: Timestamp = text.parse().map_err(|_| "its `at` gives no timestamp")?;
            placement.not_before = Some(time.into());
        }
        if let Some(group_by) = &self.group_by {
            // An object that lacks the key is a group of its own, so that it is still reported.
            let key = group_by.text(object).map_err(of("groupBy"))?;
            let key = key.unwrap_or_else(|| format!("{}/{}", identity.kind, identity.name));
            placement.group = Some(ObjectId::of_group(identity.namespace.as_deref(), &key));
        }
        Ok(if holds { Match::Yes(placement) } else { Match::AsBefore(placement) })
    }
}

/// Names the key that has failed, since every failure is shown as one of `when`.
fn of(key: &str) -> impl Fn(String) -> String {
    move |reason| format!("its `{key}` failed: {reason}")
}

impl Match {
    pub fn placement(&self) -> Option<&Placement> {
        match self {
            Self::Yes(placement) | Self::AsBefore(placement) => Some(placement),
            Self::No | Self::Failed(_) => None,
        }
    }

    pub fn failure(&self) -> Option<&str> {
        if let Self::Failed(reason) = self { Some(reason) } else { None }
    }

    /// Converts the time from `at` to a clock that is `lag` milliseconds behind the API server's.
    pub fn set_clock(&mut self, lag: impl FnOnce() -> i64) {
        if let Self::Yes(Placement { not_before: Some(time), .. })
        | Self::AsBefore(Placement { not_before: Some(time), .. }) = self
        {
            *time = time.shifted(-lag());
        }
    }
}
