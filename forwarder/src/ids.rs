//! Positions in a plan. Each has a type of its own, so that none can index another's list.

macro_rules! ids {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) struct $name(usize);

        #[cfg(test)]
        impl $name {
            pub const FIRST: Self = Self(0);
        }

        impl From<usize> for $name {
            fn from(position: usize) -> Self {
                Self(position)
            }
        }

        impl From<$name> for usize {
            fn from(id: $name) -> Self {
                id.0
            }
        }
    )*};
}

ids!(RouteId, WatchId, SinkId);
