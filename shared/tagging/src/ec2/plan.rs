//! Plans the writes that give one EC2 resource the tags that it should have.

use watchpost_runtime::Failure;

use super::api::{Removals, Write};
use crate::{
    Kind, Prune, Request,
    keys::{Keys, Tags},
};

const MAX_TAGS: usize = 50;
/// The longest tag name. EC2's user guide says 128 and its API model says 127, so we use the lower.
const MAX_KEY_CHARS: usize = 127;
const MAX_VALUE_CHARS: usize = 256;

#[derive(Debug, Default, PartialEq)]
pub(super) struct TagPlan {
    pub set: Tags,
    /// The removals, one entry for each `DeleteTags` call, since a call can name only one value for a tag.
    pub remove: Vec<Removals>,
    /// Set if the old tags must be deleted first, to keep the new ones within the limit on tags.
    pub remove_first: bool,
    /// Tags that can't be written. Their present values stay.
    pub left_out: Vec<Failure>,
}

impl TagPlan {
    /// The calls to make, in order.
    pub fn writes(&self) -> Vec<Write> {
        let mut writes: Vec<_> = self.remove.iter().cloned().map(Write::Remove).collect();
        let place = if self.remove_first { writes.len() } else { 0 };
        writes.insert(place, Write::Set(self.set.clone()));
        writes
    }
}

/// Whether these removals delete a tag that has this value.
pub(super) fn deletes(removals: &Removals, tag: &str, value: &str) -> bool {
    removals.get(tag).is_some_and(|only_if| only_if.as_ref().is_none_or(|expected| expected == value))
}

fn removals(keys: &Keys, request: &Request, current: &Tags) -> Vec<Removals> {
    let Request { wanted, past, prune, just_changed, .. } = request;
    let is_unwanted = |tag: &String| keys.manages(tag) && !wanted.mentions(tag) && tag.chars().count() <= MAX_KEY_CHARS;
    let mut calls = Vec::<Removals>::new();
    match prune {
        Prune::Never => {}
        // EC2 compares the values itself, so neither a read that lags nor an edit since the read can mislead us.
        Prune::WhenItsLabelGoes => {
            for (tag, values) in past.0.iter().filter(|(tag, _)| is_unwanted(tag)) {
                let possible = values.iter().filter(|value| value.chars().count() <= MAX_VALUE_CHARS);
                for (call, value) in possible.enumerate() {
                    if call == calls.len() {
                        calls.push(Removals::new());
                    }
                    calls[call].insert(tag.clone(), Some(value.clone()));
                }
            }
        }
        Prune::Always => {
            let named = keys.tags().into_iter().filter(|tag| *just_changed && !tag.is_family).map(|tag| tag.stem);
            let unwanted = current.keys().cloned().chain(named).filter(is_unwanted);
            calls.push(unwanted.map(|tag| (tag, None)).collect());
        }
    }
    calls.retain(|call| !call.is_empty());
    calls
}

/// Plans one resource's writes. EC2's reads lag its writes, so just after a change `current` may be stale. In that case
/// every wanted tag is written, and under `prune: true` every unwanted tag that the settings name is deleted.
pub(super) fn plan(keys: &Keys, request: &Request, kind: Kind, current: &Tags) -> TagPlan {
    let Request { wanted, just_changed, .. } = request;
    let remove = removals(keys, request, current);
    let mut plan = TagPlan { remove, left_out: wanted.conflicts(), ..TagPlan::default() };

    let mut held = current.keys().filter(|tag| !tag.starts_with("aws:")).count();
    let freed = current.iter().filter(|(tag, value)| plan.remove.iter().any(|call| deletes(call, tag, value))).count();
    for (tag, value) in wanted.tags.iter().filter(|(tag, value)| *just_changed || current.get(*tag) != Some(value)) {
        let is_new = !current.contains_key(tag);
        let problem = if tag.chars().count() > MAX_KEY_CHARS {
            format!("its name is longer than {MAX_KEY_CHARS} characters")
        } else if value.chars().count() > MAX_VALUE_CHARS {
            format!("its value is longer than {MAX_VALUE_CHARS} characters")
        } else if is_new && held >= MAX_TAGS + freed {
            format!("the {} already has {MAX_TAGS} tags", kind.noun())
        } else {
            held += usize::from(is_new);
            plan.set.insert(tag.clone(), value.clone());
            continue;
        };
        plan.left_out.push(Failure::reject(problem).about(format_args!("tag {tag}")));
    }
    plan.remove_first = held > MAX_TAGS;
    plan
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        job::tests::request,
        keys::tests::{keys, tags},
    };

    fn planned(labels: &str, current: &str, adjust: impl FnOnce(&mut Request)) -> TagPlan {
        let keys = keys("team example.com/tier x*", "team", &[]).unwrap();
        let mut request = request(&keys, Prune::Always, &[], labels);
        adjust(&mut request);
        plan(&keys, &request, Kind::Instance, &tags(current))
    }

    fn writes(set: &str, remove: &str) -> TagPlan {
        let call: Removals = remove.split_whitespace().map(|tag| (tag.into(), None)).collect();
        TagPlan { set: tags(set), remove: Vec::from_iter((!call.is_empty()).then_some(call)), ..TagPlan::default() }
    }

    #[test]
    fn by_default_only_the_values_of_a_label_that_has_gone_are_deleted() {
        let keys = keys("team x* old new", "", &[("old", "zone"), ("new", "zone")]).unwrap();
        let too_long = format!("team={}", "v".repeat(257));
        for (past, labels, expected) in [
            (&[][..], "", &[][..]),
            (&["x1=a"], "x1=a", &[]),
            (&["team=a"], "team=b", &[]),
            (&["team=a x1="], "", &["team=a x1="]),
            (&["team=a x1=c", "team=b"], "", &["team=a x1=c", "team=b"]),
            (&["old=a new=b"], "", &["zone=a", "zone=b"]),
            (&["old=a"], "old=a new=b", &[]),
            (&[too_long.as_str()], "", &[]),
        ] {
            let mut request = request(&keys, Prune::WhenItsLabelGoes, past, labels);
            request.just_changed = true;
            let call = |text: &&str| tags(text).into_iter().map(|(tag, value)| (tag, Some(value))).collect();
            let expected: Vec<Removals> = expected.iter().map(call).collect();
            let plan = plan(&keys, &request, Kind::Instance, &tags("team=finance x2=theirs"));
            assert_eq!(plan.remove, expected, "{past:?}, and then {labels}");
        }
    }

    #[test]
    fn only_what_differs_is_written_and_other_tags_stay() {
        for (labels, current, expected) in [
            ("team=a", "Name=x", writes("team=a", "")),
            ("team=a", "Name=x team=a", writes("", "")),
            ("team=a", "team=A Team=b", writes("team=a", "")),
            ("", "team=a x1=b Name=x", writes("", "team x1")),
            ("team=", "", writes("team=", "")),
        ] {
            assert_eq!(planned(labels, current, |_| {}), expected, "{labels} on {current}");
        }
    }

    #[test]
    fn just_after_a_change_the_read_is_not_trusted() {
        assert_eq!(
            planned("team=a", "team=a", |request| request.just_changed = true),
            writes("team=a", "example.com/tier")
        );
    }

    #[test]
    fn without_pruning_nothing_is_deleted() {
        let keys = keys("team x*", "", &[]).unwrap();
        let request = Request { just_changed: true, ..request(&keys, Prune::Never, &["team=a"], "x1=a") };
        let plan = plan(&keys, &request, Kind::Instance, &tags("team=a"));
        assert_eq!(plan, writes("x1=a", ""));
    }

    #[test]
    fn a_tag_that_cannot_fit_is_named_and_keeps_its_value() {
        let (long_key, longest_value) = (format!("x{}", "k".repeat(127)), "é".repeat(256));
        let plan = planned(&format!("{long_key}=a team={longest_value}v x1={longest_value}"), "team=old", |_| {});
        assert_eq!((plan.set, plan.remove.len()), (tags(&format!("x1={longest_value}")), 0));
        assert_eq!(
            plan.left_out.iter().map(ToString::to_string).collect::<Vec<_>>(),
            [
                "tag team: its value is longer than 256 characters".into(),
                format!("tag {long_key}: its name is longer than 127 characters")
            ]
        );
    }

    #[test]
    fn a_full_instance_takes_new_tags_only_in_place_of_old_ones() {
        let others: Vec<_> = (0..48).map(|n| format!("other{n}=1")).collect();
        let plan = planned("team=b x2=1 x3=1", &format!("{} aws:free=1 team=a x1=1", others.join(" ")), |_| {});
        let no_room = Failure::reject("tag x3: the instance already has 50 tags");
        assert_eq!(plan, TagPlan { remove_first: true, left_out: vec![no_room], ..writes("team=b x2=1", "x1") });
    }

    #[test]
    fn a_protected_tag_is_not_deleted_even_when_it_is_named_exactly() {
        let keys = keys("kops.k8s.io/instancegroup", "", &[]).unwrap();
        let request = Request { just_changed: true, ..request(&keys, Prune::Always, &[], "") };
        assert_eq!(plan(&keys, &request, Kind::Instance, &tags("kops.k8s.io/instancegroup=nodes")), writes("", ""));
        assert_eq!(keys.warnings().len(), 1);
    }
}
