//! A claim and its PersistentVolume. A claim can name any volume, so only the volume's `claimRef` proves a binding.

use serde::Deserialize;
use watchpost_kubernetes::{
    Meta,
    k8s_openapi::api::core::v1::{
        PersistentVolumeClaimSpec, PersistentVolumeClaimStatus, PersistentVolumeSpec, PersistentVolumeStatus,
    },
};
use watchpost_runtime::Outcome;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Claim {
    pub metadata: Meta,
    spec: PersistentVolumeClaimSpec,
    status: PersistentVolumeClaimStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Volume {
    pub metadata: Meta,
    pub spec: PersistentVolumeSpec,
    status: PersistentVolumeStatus,
}

impl Claim {
    pub fn volume_name(&self) -> Result<&str, Outcome> {
        match (self.status.phase.as_deref(), self.spec.volume_name.as_deref()) {
            (Some("Bound"), Some(name)) => Ok(name),
            (Some("Lost"), _) => Err(Outcome::skipped("the claim has lost its volume")),
            _ => Err(Outcome::waiting("the claim is not bound yet")),
        }
    }
}

impl Volume {
    pub fn is_bound(&self) -> bool {
        self.spec.claim_ref.is_some() && !self.is_released()
    }

    fn is_released(&self) -> bool {
        matches!(self.status.phase.as_deref(), Some("Released" | "Failed"))
    }

    pub fn check_bound_to(&self, claim: &Claim) -> Result<(), Outcome> {
        let name = &self.metadata.name;
        let owner = self.spec.claim_ref.as_ref().and_then(|reference| reference.uid.as_deref());
        if owner != Some(&claim.metadata.uid) {
            return Err(Outcome::skipped(format_args!("the PersistentVolume {name} is not bound to this claim")));
        }
        if self.is_released() {
            return Err(Outcome::skipped(format_args!("the PersistentVolume {name} is released, and keeps its tags")));
        }
        Ok(())
    }
}
