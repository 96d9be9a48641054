//! Who may lead, decided from one look at the Lease after another. It does no I/O, and has no clock.
//!
//! Times are measured on our own clock, never read from the Lease. A Lease is no fence: two leaders
//! could overlap. So the leader stops sending a third of the duration before a standby may take over,
//! and the checkpoint has a fence of its own.

use std::time::Duration;

use super::RightToSend;
use crate::{object::Version, state::State, time::Time};

/// The fields of a Lease that the election uses.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LeaseRecord {
    /// `None` once the Lease has been released.
    pub holder: Option<String>,
    pub version: Version,
    pub duration: Option<Duration>,
}

#[derive(Clone, Debug)]
pub(crate) struct Election {
    us: String,
    duration: Duration,
    /// The Lease as we last read or wrote it.
    seen: Option<LeaseRecord>,
    /// How long the Lease must stay unchanged before we may write it, counted from `unchanged_since`.
    takeover_delay: Duration,
    unchanged_since: Time,
    last_look: Time,
    /// We have led, and have seen no successor.
    is_last_leader: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Decision {
    /// Whether we may take or renew the Lease, on condition that it is still as found.
    pub may_write: bool,
    pub news: Option<News>,
}

/// What the last leader can learn from reading the Lease.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum News {
    /// Another replica has led since, so our entries are out of date.
    Succeeded,
    /// The Lease's version has gone backwards, so the cluster has been restored from a backup.
    Restored,
}

impl Election {
    pub fn new(us: &str, duration: Duration) -> Self {
        Self {
            us: us.into(),
            duration,
            seen: None,
            takeover_delay: Duration::ZERO,
            unchanged_since: Time::default(),
            last_look: Time::default(),
            is_last_leader: false,
        }
    }

    /// How long one write of the Lease lets us send.
    fn right_to_send(&self) -> Duration {
        self.duration * 2 / 3
    }

    pub fn look(&mut self, found: Option<LeaseRecord>, now: Time) -> Decision {
        // If we couldn't reach the API server, perhaps the holder couldn't either.
        let was_out_of_touch = now.since(self.last_look) > self.right_to_send();
        self.last_look = now;
        let has_changed = found != self.seen;
        if has_changed || was_out_of_touch {
            self.unchanged_since = now;
        }
        let news = if has_changed { self.observe_lease(found) } else { None };
        Decision { may_write: now >= self.unchanged_since + self.takeover_delay, news }
    }

    /// Works out how long to wait for a Lease that has changed, and what the change means.
    fn observe_lease(&mut self, found: Option<LeaseRecord>) -> Option<News> {
        let before = std::mem::replace(&mut self.seen, found.clone());
        let Some(found) = found else {
            // The Lease was deleted, or a restore removed it. The last leader gets time to create it again.
            self.takeover_delay = if self.is_last_leader { Duration::ZERO } else { self.duration * 2 };
            return None;
        };
        let duration = found.duration.unwrap_or(self.duration);
        let is_ours = found.holder.as_ref() == Some(&self.us);
        let is_free = is_ours || found.holder.is_none();
        let has_gone_back = before.is_some_and(|before| found.version < before.version);

        self.takeover_delay = match (has_gone_back, self.is_last_leader) {
            // The last leader alone knows what was sent before the restore, so it gets a head start.
            (true, false) => duration * 2,
            _ if is_free => Duration::ZERO,
            _ => duration,
        };
        match (has_gone_back, self.is_last_leader) {
            (true, true) => Some(News::Restored),
            (false, true) if !is_ours => {
                self.is_last_leader = false;
                Some(News::Succeeded)
            }
            _ => None,
        }
    }

    /// Takes note of a write that `began` at that time and has succeeded.
    pub fn wrote(&mut self, written: LeaseRecord, began: Time) -> RightToSend {
        self.seen = Some(written);
        self.takeover_delay = Duration::ZERO;
        self.is_last_leader = true;
        RightToSend::Until(began + self.right_to_send())
    }
}

impl News {
    pub fn apply_to(self, state: &mut State, now: Time) {
        match self {
            Self::Succeeded => {
                state.right_to_send = RightToSend::None;
                state.start_afresh(now);
            }
            Self::Restored => state.mend_after_restore(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DURATION: Duration = Duration::from_secs(15);

    fn lease(holder: &str, version: u64) -> LeaseRecord {
        let holder = Some(holder.to_owned()).filter(|holder| !holder.is_empty());
        LeaseRecord { holder, version: Version::Number(version), duration: Some(DURATION) }
    }

    fn at(second: u64) -> Time {
        Time(1_000_000 + second * 1000)
    }

    /// Looks at an unchanging Lease every second, and gives the first at which it may be written.
    fn wins_at(election: &mut Election, found: &LeaseRecord, from: u64) -> u64 {
        (from..from + 100).find(|second| election.look(Some(found.clone()), at(*second)).may_write).unwrap()
    }

    fn standby() -> Election {
        let mut election = Election::new("us", DURATION);
        assert!(!election.look(Some(lease("them", 10)), at(0)).may_write);
        election
    }

    fn leader() -> Election {
        let mut election = Election::new("us", DURATION);
        assert!(election.look(None, at(0)).may_write);
        assert_eq!(election.wrote(lease("us", 10), at(0)), RightToSend::Until(at(10)));
        election
    }

    #[test]
    fn a_standby_waits_for_a_whole_duration_that_it_has_watched() {
        assert_eq!(wins_at(&mut standby(), &lease("them", 10), 1), 15);
        assert_eq!(wins_at(&mut standby(), &lease("them", 11), 5), 20);
        assert_eq!(wins_at(&mut standby(), &lease("them", 10), 20), 35, "it was out of touch");
        assert_eq!(wins_at(&mut standby(), &lease("", 11), 5), 5, "it was released");
    }

    #[test]
    fn after_a_restore_the_last_leader_is_first_whoever_the_lease_names() {
        for (holder, leader_wins_at) in [("us", 100), ("", 100), ("them", 115)] {
            let restored = lease(holder, 4);
            assert_eq!(leader().look(Some(restored.clone()), at(100)).news, Some(News::Restored));
            assert_eq!(wins_at(&mut leader(), &restored, 100), leader_wins_at);
            assert_eq!(wins_at(&mut standby(), &restored, 100), 130);
        }
    }

    #[test]
    fn a_leader_that_was_away_goes_on_unless_it_has_a_successor() {
        for (found, may_write, news) in [
            (lease("us", 10), true, None),
            (lease("us", 11), true, None),
            (lease("them", 11), false, Some(News::Succeeded)),
            (lease("", 12), true, Some(News::Succeeded)),
        ] {
            assert_eq!(leader().look(Some(found), at(100)), Decision { may_write, news });
        }
    }
}
