//! Finds the checkpoint, takes it, and fills the state from it.

use anyhow::Context;
use tracing::{info, warn};

use super::{
    SaveReason, Saver, adoption,
    ownership::{self, Found},
};
use crate::{
    Location,
    backoff::Backoff,
    checkpoint::{
        self, Move, Origin, Report, Saved, Shelf,
        store::{self, Error, Place},
    },
    checks,
    shared::Shared,
    state::State,
};

const FAILURE: &str = "can't open the checkpoint";

/// The waits between tries at opening.
struct Retries {
    backoff: Backoff,
    /// Whether to retry after a 401, since an expired login may be renewed meanwhile. `--once` fails instead.
    waits_for_a_login: bool,
}

impl Retries {
    fn new(shared: &Shared) -> Self {
        Self { backoff: Backoff::up_to(*shared.tuning.max_backoff), waits_for_a_login: !shared.options.once }
    }

    /// Waits for the next try, unless the error needs a person.
    async fn after(&mut self, error: Error) -> anyhow::Result<()> {
        let is_signed_out = matches!(&error, Error::Cluster(error) if error.is(401));
        if !(error.is_transient() || (is_signed_out && self.waits_for_a_login)) {
            return Err(error).context(FAILURE);
        }
        warn!(%error, "{FAILURE}; will retry");
        self.backoff.wait(None).await;
        Ok(())
    }
}

/// Reads the cluster's identity, retrying through an outage.
pub(crate) async fn identify(shared: &Shared, location: &Location) -> anyhow::Result<Origin> {
    let mut retries = Retries::new(shared);
    loop {
        match location.origin(&shared.plan.cluster, &shared.connection).await {
            Ok(origin) => return Ok(origin),
            Err(error) => retries.after(error.into()).await?,
        }
    }
}

impl<'a> Saver<'a> {
    /// Locates the checkpoint, and fails if it is someone else's. A standby does this too, so that it fails at its
    /// start and not at a takeover.
    pub async fn find(
        shared: &'a Shared,
        location: &Location,
        origin: Origin,
        identity: &'a str,
    ) -> anyhow::Result<Self> {
        let place = shared.place.get_or_init(|| location.place(&origin));
        let must_reset = shared.options.reset_checkpoint;
        if let Place::File(path) = place
            && !must_reset
        {
            adoption::adopt(shared, location, path, &origin).await?;
        }

        let mut store = store::open(place, &shared.connection, identity);
        let mut retries = Retries::new(shared);
        while let Err(error) = ownership::check_available(shared, &mut *store, place, &origin).await {
            retries.after(error).await?;
        }
        let (report, shelf) = (Report::default(), Shelf::default());
        Ok(Self { shared, store, origin, identity, report, shelf, must_reset, staged: None })
    }

    /// Loads the state unless it is loaded, then saves it without the clean mark. Nothing may be sent before that.
    pub async fn open(&mut self) -> anyhow::Result<()> {
        let mut retries = Retries::new(self.shared);
        while let Err(error) = self.try_to_open().await {
            retries.after(error).await?;
        }
        Ok(())
    }

    async fn try_to_open(&mut self) -> Result<(), Error> {
        if !self.shared.state().is_loaded {
            self.staged = None;
            let saved = self.take().await?;
            self.load(saved).await;
        }
        match self.save(SaveReason::Running).await {
            Err(Error::Full(reason)) if self.store.mark_unclean().await => {
                warn!(reason, "there is no room to save the checkpoint; going on from the one that is there");
                Ok(())
            }
            Err(taken @ Error::TakenOver(_)) => {
                self.shared.update(State::start_afresh);
                Err(taken)
            }
            saved => saved,
        }
    }

    /// Claims and reads the checkpoint. Returns an empty one if it is missing or can't be used.
    async fn take(&mut self) -> Result<Saved, Error> {
        let place = self.shared.place.get().expect("`find` has set it");
        let found = match self.store.claim().await? {
            Some(_) if self.must_reset => Found::Unusable("--reset-checkpoint was given".into()),
            stored => ownership::examine(stored, place, &self.origin)?,
        };
        let saved = match found {
            Found::Ours(saved) => *saved,
            Found::Nothing => {
                info!(%place, "there is no checkpoint yet, so this counts as the first start");
                Saved::default()
            }
            Found::Unusable(reason) => {
                let kept_in = self.store.set_aside().await?;
                warn!(reason, kept_in, "the checkpoint is set aside, so this counts as the first start");
                Saved::default()
            }
        };
        self.must_reset = false;
        Ok(saved)
    }

    async fn load(&mut self, mut saved: Saved) {
        let shared = self.shared;
        if saved.is_torn {
            warn!(
                "the end of the checkpoint's journal is torn or damaged, so whatever that leaves in doubt is sent again"
            );
        }
        // Shelved routes keep their times by the API server's clock, so convert to that before matching.
        saved.set_clock(0);
        self.match_routes(&mut saved);
        if checks::hold_misspelled_namespaces(shared, saved.routes_that_drop_objects(&shared.plan)).await {
            self.match_routes(&mut saved);
        }
        self.shelf = std::mem::take(&mut saved.shelf);
        saved.set_clock(shared.lag());
        if let Some(report) = saved.report.take() {
            shared.health().problems.take_over_rejections(&shared.plan, report.rejections);
        }

        // Events name their cluster, so a consumer knows nothing under a new name.
        let former_name = &saved.origin.cluster;
        let is_first_start = former_name.is_empty();
        if !is_first_start && *former_name != self.origin.cluster {
            info!(former_name, "the cluster has a new name, so every route counts as edited");
            saved.mark_all_edited();
        }
        if self.origin.cluster_uid.is_none() {
            self.origin.cluster_uid = saved.origin.cluster_uid.take();
        }

        if shared.update(|state, now| checkpoint::load(state, saved, now)).is_suspect {
            warn!(
                "the checkpoint is old and from no clean stop, as after a restore of etcd, so everything is sent again"
            );
        }
        if !is_first_start {
            info!(owed = shared.state().tracker.backlog(), "opened the checkpoint");
        }
    }

    fn match_routes(&self, saved: &mut Saved) {
        let shared = self.shared;
        let held = shared.state().held.clone();
        saved.match_routes(&shared.plan, &held, shared.clock.now()).iter().for_each(log);
    }
}

fn log(what_became: &Move) {
    match what_became {
        Move::Renamed { from, to } => info!(route = to, from, "the route was only renamed, so it keeps its state"),
        Move::Shelved(route) => {
            warn!(route, "the route does not run, so nothing is sent of its objects; its state is kept for a week");
        }
        Move::Unshelved(route) => info!(route, "the route is back, and goes on from the state that was kept"),
    }
}
