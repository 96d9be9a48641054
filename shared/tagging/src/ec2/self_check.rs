//! Dry runs of a tagger's writes, on one of a cluster's instances or volumes.

use watchpost_runtime::{Checkup, Context};

use super::{
    Clients,
    api::{Api, Cause, Write},
    clients::Scope,
};
use crate::{Ec2Resource, Finder, Keys, Kind, Pattern, Prune};

/// The value of each sample tag, and the text that replaces the `*` in a tag pattern.
const SAMPLE: &str = "watchpost-check";
/// The most tags that an instance can have.
const MAX_TAGS: usize = 50;
const TAG_VOLUMES: &str = "set controller.k8sTagClusterId to the cluster's name in the EBS CSI driver's Helm values, \
    and give that tag to the volumes that exist";

impl Clients {
    pub async fn examine<F: Finder>(
        &self,
        finder: &F,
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

        // A resource that the cluster names is the better sample, since it may lack the tag that the policy asks for.
        let sample = finder.sample(cluster, context).await;
        let region = sample.as_ref().and_then(|sample| sample.region.clone());
        let api = self.api(Scope { cluster: cluster.into(), region }, context).await;
        let found = match sample {
            Some(sample) if !api.is_gone(&sample).await => Ok(Some(sample)),
            _ => api.find_tagged(F::KIND, &cluster_tag).await,
        };
        let found = found.map_err(|error| format!("it can't read tags: {}", error.message));
        let Some(found) = checkup.require(found, fix_for_reading) else { return };
        let Some(Ec2Resource { id, .. }) = found else {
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
                    let fault = format!("it is denied {action} for its tags on {id}");
                    if F::KIND == Kind::Volume && lacks_cluster_tag(&api, &id, &cluster_tag).await {
                        return checkup
                            .problem(format_args!("{fault}, which lacks the tag {cluster_tag}"), TAG_VOLUMES);
                    }
                    checkup.problem(fault, &grant);
                }
                Err(error) => checkup.note(format_args!("EC2 did not judge {action}: {}", error.message)),
            }
        }
    }
}

/// Whether a volume has neither of the tags by which the IAM policy knows the cluster's volumes.
async fn lacks_cluster_tag(api: &Api<'_>, id: &str, cluster_tag: &str) -> bool {
    let Ok(mut read) = api.read(&[id]).await else { return false };
    let tags = read.remove(id).unwrap_or_default();
    !tags.contains_key(cluster_tag) && !tags.contains_key("eks:eks-cluster-name")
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
