use std::num::NonZeroU64;

use proptest::prelude::*;
use watchpost_event::News;

use super::*;
use crate::{
    object::Version,
    time::Time,
    tracker::{LastTry, Message, Phase, Stage, TargetHas},
};

/// Two uids that rows can hold, and three that they would alter.
const UIDS: [&str; 5] = [
    "0a1b2c3d-0000-4000-8000-00000000000e",
    "fa1b2c3d-0000-4000-8000-00000000000e",
    "0A1B2C3D-0000-4000-8000-00000000000E",
    "0a1b2c3d00004000800000000000000e",
    "",
];

fn ids() -> impl Strategy<Value = ObjectId> {
    let names = prop_oneof![9 => "[ab]?/[ab-]{1,2}", 1 => "a/x{600}"];
    (names, prop::sample::select(&UIDS[..])).prop_map(|(name, uid)| format!("{name}/{uid}").into())
}

/// Mostly the first of the choices, so that many entries are rows, and many just fail to be.
fn mostly<T: Clone + std::fmt::Debug + 'static>(choices: &[T]) -> impl Strategy<Value = T> + use<T> {
    prop_oneof![3 => Just(choices[0].clone()), 1 => prop::sample::select(choices.to_vec())]
}

fn versions() -> impl Strategy<Value = Version> {
    mostly(&["7".into(), "8".into(), "007".into()])
}

prop_compose! {
    fn messages()(
        news in mostly(&[News::ADDED, News::CHANGED, News::DELETED]),
        version in versions(),
        [since, time, order] in any::<[u64; 3]>(),
        stage in mostly(&[Stage::Ready, Stage::Unsaved, Stage::AwaitsPayload, Stage::InFlight]),
        last_try in mostly(&[LastTry::None, LastTry::TargetDown]),
        target_has in mostly(&[TargetHas::Nothing, TargetHas::Unknown]),
        waits_for_namesake in mostly(&[false, true]),
    ) -> Message {
        let (since, time, maybe_told) = (Time(since), Time(time), Vec::new().into());
        Message { news, version, since, time, order, stage, last_try, target_has, waits_for_namesake, payload: None, maybe_told }
    }
}

prop_compose! {
    fn entries()(
        phase in mostly(&[Phase::Selected, Phase::Pending, Phase::Unselected, Phase::Deleted]),
        version in versions(),
        (fingerprint, list, is_delivered) in any::<(Option<NonZeroU64>, u32, bool)>(),
        owed in prop::collection::vec(messages(), 0..3),
        told in mostly(&[None, serde_json::from_str(r#"{"fingerprint": 1, "json": "{}"}"#).unwrap()]),
        when_failure in mostly(&[None, Some("no answer".into())]),
    ) -> Entry {
        let mut entry = Entry::from(Seen { phase, fingerprint, version, list, is_delivered });
        entry.owed = owed.into_iter().collect();
        entry.told = told;
        entry.set_when_failure(when_failure);
        entry
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_entry_comes_back_as_it_was_stored_and_in_order(writes in prop::collection::vec((ids(), entries()), 200)) {
        let mut stored = Entries::default();
        let mut expected = BTreeMap::<ObjectId, Entry>::new();
        for (id, new) in writes {
            let old = stored.update(&id, |_, entry| mem::replace(entry, new.clone()));
            prop_assert_eq!(format!("{old:?}"), format!("{:?}", expected.remove(&id).unwrap_or_default()));
            if !new.is_empty() {
                expected.insert(id, new);
            }
        }
        stored.update_unsettled(|_| ());

        let (watched, departed): (Vec<_>, Vec<_>) = expected.iter().partition(|(_, entry)| entry.phase().is_watched());
        prop_assert_eq!(format!("{:?}", stored.all().collect::<Vec<_>>()), format!("{:?}", [&watched[..], &departed].concat()));
        for (position, (id, _)) in watched.iter().enumerate() {
            let next = stored.after(Half::Watched, Some((*id).clone())).next().map(|(next, _)| next);
            prop_assert_eq!(next.as_ref(), watched.get(position + 1).map(|(next, _)| *next));
            prop_assert_eq!(stored.holder_of_name(id).map(|(holder, _)| holder.before_namesakes()), Some(id.before_namesakes()));
        }
    }
}
