//! Asks the API server who we are, and what is allowed. The server stores none of these questions.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use k8s_openapi::api::{
    authentication::v1::SelfSubjectReview,
    authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SubjectAccessReview},
};
use kube::{Api, api::PostParams};

use crate::{Connection, Error, Rule};

/// How many rules are asked about at once.
const AT_ONCE: usize = 8;

impl Connection {
    /// The name that the API server knows us by.
    pub async fn user(&self) -> Result<String, Error> {
        let review = Api::all(self.client()).create(&PostParams::default(), &SelfSubjectReview::default()).await?;
        let user = review.status.and_then(|status| status.user_info?.username);
        Ok(user.unwrap_or_default())
    }

    /// What `user`, or else we ourselves, may not do of `rules`, as in `list secrets in shop`.
    pub async fn forbidden(&self, user: Option<&str>, rules: &[Rule]) -> Result<Vec<String>, Error> {
        let mut forbidden = BTreeSet::new();
        for some in rules.chunks(AT_ONCE) {
            let answers = try_join_all(some.iter().map(|rule| self.forbidden_of(user, rule))).await?;
            forbidden.extend(answers.concat());
        }
        Ok(Vec::from_iter(forbidden))
    }

    async fn forbidden_of(&self, user: Option<&str>, rule: &Rule) -> Result<Vec<String>, Error> {
        let group = if rule.group.is_empty() { String::new() } else { format!(".{}", rule.group) };
        let place = rule.namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
        let mut forbidden = Vec::new();
        for verb in &rule.verbs {
            if !self.is_allowed(user, rule, verb).await? {
                forbidden.push(format!("{verb} {}{group}{place}", rule.resource));
            }
        }
        Ok(forbidden)
    }

    async fn is_allowed(&self, user: Option<&str>, rule: &Rule, verb: &str) -> Result<bool, Error> {
        let (resource, subresource) = rule.resource.split_once('/').unwrap_or((&rule.resource, ""));
        let attributes = Some(ResourceAttributes {
            verb: Some(verb.into()),
            group: Some(rule.group.clone()),
            resource: Some(resource.into()),
            subresource: Some(subresource.into()),
            namespace: rule.namespace.clone(),
            name: rule.name.clone(),
            ..ResourceAttributes::default()
        });
        let status = if let Some(user) = user {
            let mut review = SubjectAccessReview::default();
            review.spec.resource_attributes = attributes;
            review.spec.user = Some(user.into());
            review.spec.groups = Some(vec!["system:authenticated".into()]);
            Api::all(self.client()).create(&PostParams::default(), &review).await?.status
        } else {
            let mut review = SelfSubjectAccessReview::default();
            review.spec.resource_attributes = attributes;
            Api::all(self.client()).create(&PostParams::default(), &review).await?.status
        };
        Ok(status.is_some_and(|status| status.allowed))
    }
}
