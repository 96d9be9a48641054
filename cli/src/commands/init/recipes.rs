//! The recipes, which are the files in `cli/recipes`.

/// Declares the recipes, each with the name of its file.
macro_rules! recipes {
    ($($(#[$about:meta])* $recipe:ident => $file:literal,)+) => {
        /// A whole file that does one job.
        #[derive(Clone, Copy, clap::ValueEnum)]
        pub enum Recipe {
            $($(#[$about])* #[value(name = $file)] $recipe,)+
        }

        impl Recipe {
            pub(super) fn text(self) -> &'static str {
                match self {
                    $(Self::$recipe => include_str!(concat!("../../../recipes/", $file, ".yaml")),)+
                }
            }

            pub(super) fn tests(self) -> &'static str {
                match self {
                    $(Self::$recipe => include_str!(concat!("../../../recipes/", $file, ".test.yaml")),)+
                }
            }
        }
    };
}

recipes! {
    /// Report workloads whose containers keep failing, with the reason and logs
    Crashes => "crashes",
    /// Report workloads that have run out of memory
    OutOfMemory => "out-of-memory",
    /// Report rollouts that have finished or are stuck
    Rollouts => "rollouts",
    /// Report changes to a Deployment's images
    ImageChanges => "image-changes",
    /// Report failed Jobs
    FailedJobs => "failed-jobs",
    /// Report Nodes that have not been Ready for five minutes
    NotReady => "not-ready",
    /// Report Warning Events, once for each workload and reason
    WarningEvents => "warning-events",
    /// Report HelmReleases that fail and recover
    HelmReleases => "helm-releases",
    /// Report Certificates that expire within 14 days
    Certificates => "certificates",
    /// Raise an alert in Alertmanager for each failing workload
    Alertmanager => "alertmanager",
    /// Raise a PagerDuty alert for a Deployment with no Pod to serve
    Pagerduty => "pagerduty",
    /// Keep an inventory equal to the Ingresses, with PUT and DELETE
    Inventory => "inventory",
    /// Give each team's Namespace a quota and a default-deny policy
    TeamNamespaces => "team-namespaces",
    /// Keep a copy of a pull Secret in each team's Namespace
    PullSecret => "pull-secret",
    /// Delete preview Namespaces after three days
    Previews => "previews",
    /// Restart workloads when a ConfigMap or a Secret changes
    Restarts => "restarts",
    /// Copy each Node's label `team` onto its VM, as a tag
    NodeTags => "node-tags",
}
