//! Dry runs of a tagger's writes, on one of a cluster's instances or volumes.

use watchpost_runtime::{Checkup, Context};

use super::{
    Clients,
    api::{Cause, Write},
    clients::Scope,
};
use crate::{Finder, Keys, Kind, Pattern, Prune};

/// The value of each sample tag, and the text that replaces the `*` in a tag pattern.
const SAMPLE: &str = "watchpost-check";
/// The most tags that an instance can have.
const MAX_TAGS: usize = 50;

impl Clients {
    pub async fn examine<F: Finder>(
        &self,
        cluster: &str,
        keys: &Keys,
        prune: Prune,
        context: &Context,
        checkup: &mut Checkup,
    ) {
        let Some(settings) = context.fleet.settings(cluster).filter(|settings| settings.is_in_aws()) else { return };
        let name_in_aws = settings.name_in_aws().map(|name| &**name);
        let cluster_tag = format!("kubernetes.io/cluster/{}", name_in_aws.unwrap_or(cluster));
        let (grant, fix_for_reading) = match &settings.aws.role_arn {
            Some(role) => (
                format!("give {role} the policy from `watchpost iam {}@{cluster}`", F::FUNCTION),
                format!("let the function assume {role}, and allow that role ec2:DescribeTags"),
            ),
            None => ("give its role the policy from `watchpost iam`".into(), "allow its role ec2:DescribeTags".into()),
        };

        let api = self.api(Scope { cluster: cluster.into(), region: None }, context).await;
        let found = api.find_tagged(F::KIND, &cluster_tag).await;
        let found = found.map_err(|error| format!("it can't read tags: {}", error.message));
        let Some(found) = checkup.require(found, fix_for_reading) else { return };
        let Some(id) = found else {
            let fact = format!("no {} has the tag {cluster_tag}", F::KIND.noun());
            return match name_in_aws {
                // A cluster may have no volumes, so this is not a problem.
                _ if F::KIND == Kind::Volume => checkup.note(format_args!("{fact}, so no write was tried")),
                Some(_) => checkup.problem(fact, "tag the cluster's instances so, or correct its name and region"),
                None => checkup.note(format_args!("{fact}, so no write was tried; set `aws.clusterName`")),
            };
        };

        for (action, write) in sample_writes(keys, prune) {
            match api.try_dry_run(&id, &write).await {
                Ok(()) => checkup.fine(format_args!("it may call {action} for its tags on {id}")),
                Err(error) if error.cause == Cause::Denied => {
                    checkup.problem(format_args!("it is denied {action} for its tags on {id}"), &grant);
                }
                Err(error) => checkup.note(format_args!("EC2 did not judge {action}: {}", error.message)),
            }
        }
    }
}

fn sample_writes(keys: &Keys, prune: Prune) -> Vec<(&'static str, Write)> {
    let sample = |tag: Pattern| if tag.is_family { tag.stem + SAMPLE } else { tag.stem };
    let names: Vec<_> = keys.tags().into_iter().map(sample).take(MAX_TAGS).collect();
    let tags = names.iter().map(|name| (name.clone(), SAMPLE.into())).collect();
    let mut writes = vec![("ec2:CreateTags", Write::Set(tags))];
    if prune != Prune::Never {
        writes.push(("ec2:DeleteTags", Write::Remove(names.into_iter().map(|name| (name, None)).collect())));
    }
    writes
}
