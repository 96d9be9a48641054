//! `create`: keeps an object as its template says, and removes it when its trigger leaves.

use serde_json::Value;
use watchpost_kubernetes::{Api, Error};
use watchpost_runtime::{Edit, Failure, Outcome};

use crate::{
    diff,
    ownership::{self, CREATOR, RULE_LABEL, SELECTION_ANNOTATION, TRIGGER_LABEL},
    rule::Part,
    run::{MAX_ROUNDS, Removal, Run, Standing, after_refusal, metadata},
    target::{Address, Target},
    wanted,
};

/// No object has this version. An apply that names it fails on any object that exists, and so can only create. Unlike
/// a POST, an apply can be allowed for one name alone.
const NO_VERSION: &str = "1";

/// What came of one read and write.
enum Round {
    Over(Outcome),
    Refused(Error),
}

impl Run<'_> {
    pub async fn create(
        &self,
        target: &Target,
        trigger: &Value,
        source: &Value,
        occasion: Part,
    ) -> Result<Outcome, Failure> {
        let of_trigger = Address::of(trigger);
        let mut manifest = wanted::manifest(target, trigger, source).map_err(Failure::of_message)?;
        wanted::mark(&mut manifest, self.name, &self.rule.selection(), &of_trigger);
        if diff::title(&manifest) == diff::title(source) {
            return Ok(Outcome::skipped("the copy would be the source itself"));
        }
        let address = Address::of(&manifest);
        let api =
            self.api(&target.watch, address.namespace.as_deref()).await?.managed_by(&format!("{CREATOR}{}", self.name));

        let about = |failure: Failure| failure.about(diff::title(&manifest));
        for _ in 0..MAX_ROUNDS {
            let round = match self.get(&target.watch, &address).await? {
                None => self.make(&api, &manifest, &of_trigger, occasion).await,
                Some(live) => self.correct(&api, &live, &manifest, &of_trigger, occasion).await,
            };
            match round.map_err(about)? {
                Round::Over(outcome) => return Ok(outcome),
                Round::Refused(error) if error.is(409) => {}
                Round::Refused(error) => return after_refusal(error, &manifest),
            }
        }
        Err(about(Failure::of_message("it keeps changing")))
    }

    async fn make(&self, api: &Api, manifest: &Value, trigger: &Address, occasion: Part) -> Result<Round, Failure> {
        // A source's event goes through a list that may be old by now, and the object may have been removed on purpose.
        if occasion == Part::Source && !matches!(self.standing(trigger).await?, Standing::Selected(_)) {
            return Ok(Round::Over(Outcome::done(Vec::new())));
        }
        self.count_correction(manifest, occasion)?;
        let mut new = manifest.clone();
        new["metadata"]["resourceVersion"] = NO_VERSION.into();
        let made = api.apply_unforced(&Address::of(manifest).name, &new).await;
        Ok(made.map_or_else(Round::Refused, |made| Round::Over(Outcome::done(vec![diff::creation(&made)]))))
    }

    async fn correct(
        &self,
        api: &Api,
        live: &Value,
        manifest: &Value,
        trigger: &Address,
        occasion: Part,
    ) -> Result<Round, Failure> {
        let over = |outcome| Ok(Round::Over(outcome));
        if live["metadata"]["deletionTimestamp"].is_string() {
            return over(Outcome::waiting("the object is being deleted"));
        }
        match self.check_is_ours(live, manifest, trigger, occasion) {
            Ok(()) => {}
            // The trigger's own event reports that.
            Err(reason) if occasion != Part::Trigger => return over(Outcome::skipped(reason)),
            Err(reason) => return Err(Failure::reject(reason)),
        }
        let replacement = wanted::replacement(live, manifest);
        if replacement == *live {
            return over(Outcome::done(Vec::new()));
        }

        // The server fills in defaults and respells quantities, so only a dry run shows whether anything differs.
        let name = Address::of(live).name;
        let edits = match api.clone().dry_run(true).replace(&name, &replacement).await {
            Ok(result) => diff::between(live, &result),
            // What others have added can't be taken away, as with the volume of a bound claim.
            Err(error) if error.is(422) && wanted::contains(live, manifest) => Vec::new(),
            Err(error) => return Ok(Round::Refused(error)),
        };
        if let Some(rival) = ownership::rival(live).filter(|_| !edits.is_empty()) {
            return Err(Failure::reject(format!("{rival} applies it too, and would change it back; remove it there")));
        }
        if !edits.is_empty() && !self.context.dry_run {
            self.count_correction(live, occasion)?;
            if let Err(error) = api.replace::<Value>(&name, &replacement).await {
                return Ok(Round::Refused(error));
            }
        }
        over(Outcome::done(edits))
    }

    /// Says why the rule must leave an existing object alone.
    fn check_is_ours(&self, live: &Value, manifest: &Value, trigger: &Address, occasion: Part) -> Result<(), String> {
        let maker = ownership::maker(live).ok_or("it exists, and this rule did not make it")?;
        // A maker that the configuration lacks may be this rule under its former name, or another forwarder's. So its
        // object is taken over only if that changes nothing but the marks, or if a person has relabelled it.
        let is_handed_over = live["metadata"]["labels"][RULE_LABEL] == self.name;
        let is_renamed = occasion == Part::Trigger && wanted::contains(live, &wanted::unmarked(manifest));
        let may_take_over = !self.apply.rules.contains_key(maker) && (is_handed_over || is_renamed);
        if maker != self.name && !may_take_over {
            return Err(format!("the rule {maker} has made it"));
        }
        match ownership::trigger_of(live) {
            Some(other) if other != *trigger => {
                Err(format!("it was made for {}", other.spelled().trim_start_matches('/')))
            }
            _ => Ok(()),
        }
    }

    /// Removes what was made for a trigger that has left.
    pub async fn remove_all(&self, target: &Target, trigger: &Address) -> Result<Outcome, Failure> {
        if !target.is_ever_removed() {
            return Ok(Outcome::skipped(format_args!("a rule never removes a {}", target.watch.kind)));
        }
        let labels = format!("{RULE_LABEL}={},{TRIGGER_LABEL}={}", self.name, ownership::trigger_label(trigger));
        let namespace = target.namespace_for(trigger);
        let made =
            self.list(&target.watch, namespace.as_deref(), &labels, target.watch.field_selector.as_str()).await?;

        // If the selection has been edited since the rule last selected the trigger, the edit may be why it has left.
        let selection = self.rule.selection();
        let is_due = |object: &&Value| {
            ownership::maker(object) == Some(self.name)
                && object["metadata"]["annotations"][SELECTION_ANNOTATION] == selection
        };
        let mut edits = Vec::new();
        for object in made.iter().filter(is_due) {
            edits.extend(self.remove(target, object, Removal::Routine).await?);
        }
        Ok(Outcome::done(edits))
    }

    pub async fn remove(&self, target: &Target, object: &Value, removal: Removal) -> Result<Vec<Edit>, Failure> {
        let metadata = metadata(object);
        if !target.is_ever_removed() || metadata.deletion_timestamp.is_some() {
            return Ok(Vec::new());
        }
        self.count_removal(removal)?;
        match self.api(&target.watch, metadata.namespace.as_deref()).await?.delete_unchanged(&metadata).await {
            Ok(()) => Ok(vec![diff::deletion(object)]),
            Err(error) => after_refusal(error, object).map(|_| Vec::new()),
        }
    }
}
