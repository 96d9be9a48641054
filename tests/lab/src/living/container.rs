//! The life of one made-up container, as a function of the seconds since it could first start.
//!
//! The order of its states is a kubelet's. A run that fails shows as `terminated`. The first restart comes at once, and
//! each later one after a back-off of 10 s that doubles up to 5 minutes. `CrashLoopBackOff` shows only at the Pod's next
//! sync, so a short back-off may pass without it.

/// How long after a failure the kubelet next syncs the Pod, and so reports `CrashLoopBackOff`.
const NEXT_SYNC: i64 = 11;
const FIRST_BACK_OFF: i64 = 10;
const LONGEST_BACK_OFF: i64 = 300;
/// How long a failed pull shows as `ErrImagePull`, before `ImagePullBackOff`.
const FIRST_PULL: i64 = 3;

/// How a container behaves, by the end of its image's tag, as in `web:crash` or `web:2-crash`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Behaviour {
    Healthy,
    /// The first `times` runs each end in `ending`, after `lasts` seconds.
    Fails {
        ending: Ending,
        lasts: i64,
        times: u32,
    },
    /// The image can't be pulled.
    Missing,
    /// The container runs, and never passes its readiness probe.
    Unready,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Ending {
    pub code: u8,
    pub reason: &'static str,
}

impl Ending {
    pub const COMPLETED: Self = Self { code: 0, reason: "Completed" };
    /// Many programs die of the SIGTERM that a deletion sends them.
    pub const TERMINATED: Self = Self { code: 143, reason: "Error" };
    const CRASH: Self = Self { code: 1, reason: "Error" };
    const OUT_OF_MEMORY: Self = Self { code: 137, reason: "OOMKilled" };
}

impl Behaviour {
    pub const BY_TAG: [(&str, Self); 8] = [
        ("crash", Self::Fails { ending: Ending::CRASH, lasts: 1, times: u32::MAX }),
        ("oom", Self::Fails { ending: Ending::OUT_OF_MEMORY, lasts: 1, times: u32::MAX }),
        ("crash-once", Self::Fails { ending: Ending::CRASH, lasts: 1, times: 1 }),
        ("crash-later", Self::Fails { ending: Ending::CRASH, lasts: 10, times: 1 }),
        ("oom-once", Self::Fails { ending: Ending::OUT_OF_MEMORY, lasts: 1, times: 1 }),
        ("flaky", Self::Fails { ending: Ending::CRASH, lasts: 4, times: u32::MAX }),
        ("missing", Self::Missing),
        ("unready", Self::Unready),
    ];

    pub fn of(image: &str) -> Self {
        let has_tag = |tag: &str| image.strip_suffix(tag).is_some_and(|rest| rest.ends_with([':', '-']));
        Self::BY_TAG.into_iter().find(|(tag, _)| has_tag(tag)).map_or(Self::Healthy, |(_, behaviour)| behaviour)
    }
}

/// What the Pod's spec says of a container's end.
#[derive(Clone, Copy)]
pub(super) struct Role {
    /// A healthy run ends by itself, as an init container's and a Job's do.
    pub completes: bool,
    pub is_restarted: bool,
}

/// One start of the container. `number` is its `restartCount`.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub number: u32,
    pub started: i64,
    pub ended: Option<(i64, Ending)>,
}

pub(super) enum State {
    /// The container has never run, for this reason.
    NotStarted(&'static str),
    /// The latest run, which may have ended, and the one before it.
    Ran { latest: Run, earlier: Option<Run> },
    /// The kubelet has reported that it waits this many seconds before the next run.
    BackingOff { latest: Run, seconds: i64 },
}

impl State {
    /// The state at `now`, of a container that could first start at `start`.
    pub fn at(now: i64, start: i64, behaviour: Behaviour, role: Role) -> Self {
        if behaviour == Behaviour::Missing {
            return Self::NotStarted(if now - start < FIRST_PULL { "ErrImagePull" } else { "ImagePullBackOff" });
        }
        let mut earlier = None;
        let mut latest = Run { number: 0, started: start, ended: None };
        loop {
            let end = match behaviour {
                Behaviour::Fails { ending, lasts, times } if latest.number < times => Some((lasts, ending)),
                _ => role.completes.then_some((1, Ending::COMPLETED)),
            };
            latest.ended = end.map(|(lasts, ending)| (latest.started + lasts, ending)).filter(|(time, _)| *time <= now);
            let Some((ended, _)) = latest.ended.filter(|(_, ending)| ending.code != 0 && role.is_restarted) else {
                return Self::Ran { latest, earlier };
            };
            let seconds = back_off(latest.number);
            if now < ended + seconds {
                let is_reported = now >= ended + NEXT_SYNC;
                return if is_reported { Self::BackingOff { latest, seconds } } else { Self::Ran { latest, earlier } };
            }
            earlier = Some(latest);
            latest = Run { number: latest.number + 1, started: ended + seconds, ended: None };
        }
    }

    pub fn latest(&self) -> Option<Run> {
        match self {
            Self::NotStarted(_) => None,
            Self::Ran { latest, .. } | Self::BackingOff { latest, .. } => Some(*latest),
        }
    }

    pub fn is_running(&self) -> bool {
        self.latest().is_some_and(|run| run.ended.is_none())
    }

    /// The exit code of the latest run, if that has ended.
    pub fn exit_code(&self) -> Option<u8> {
        Some(self.latest()?.ended?.1.code)
    }
}

/// The seconds between the end of a run and the start of the next.
fn back_off(run: u32) -> i64 {
    match run {
        0 => 1,
        _ => (FIRST_BACK_OFF << (run - 1).min(8)).min(LONGEST_BACK_OFF),
    }
}
