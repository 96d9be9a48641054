//! The keys of a route, which `routes:`, hooks and scripts share, each with further keys of its own.
//!
//! serde's `flatten` would be simpler, but it loses the positions of errors and can't refuse unknown keys.

/// Declares a struct with every key of a [`Route`](crate::Route) but `name` and `sink`, and then its own.
#[macro_export]
macro_rules! with_route_keys {
    ($(#[$about:meta])* $visibility:vis struct $name:ident { $($own:tt)* }) => {
        #[derive(::serde::Deserialize, ::schemars::JsonSchema)]
        #[serde(deny_unknown_fields, rename_all = "camelCase")]
        $(#[$about])*
        $visibility struct $name {
            /// Which objects.
            watch: $crate::Watch,
            /// The trigger and the payload. None means the whole object.
            #[serde(default)]
            #[schemars(with = "::watchpost_config::List<String>")]
            fields: $crate::List<::watchpost_event::FieldPath>,
            /// A CEL condition on the object, which narrows the selection.
            when: Option<$crate::Located<String>>,
            /// A CEL condition. An object that `when` has selected stays selected until it holds.
            until: Option<$crate::Located<String>>,
            /// How long an object stays selected after `when` has turned false.
            keep_for: Option<$crate::Period>,
            /// A CEL timestamp from the object, before which it doesn't count.
            at: Option<$crate::Located<String>>,
            /// A CEL value, such as `workload`. The objects of a namespace that share it are sent as one group.
            group_by: Option<$crate::Located<String>>,
            /// How long an object must stay selected before it counts.
            #[serde(rename = "for")]
            selected_for: Option<$crate::Period>,
            /// The least time between two events for one object.
            cooldown: Option<$crate::Period>,
            /// Whether events carry the fields as they were last sent.
            #[serde(default)]
            previous: bool,
            /// Whether the objects that exist at first are left unsent.
            changes_only: Option<bool>,
            /// Which changes are sent. `resynced` is too, unless this names only `deleted`.
            events: Option<$crate::List<::watchpost_event::Change>>,
            /// Which events form one line.
            order_by: Option<$crate::OrderBy>,
            /// How often everything is sent again.
            resync: Option<$crate::Period>,
            /// How long after its last change an object is sent again.
            #[serde(default)]
            follow_up: $crate::List<$crate::Period>,
            /// Whether a Secret's values stay in the payload.
            #[serde(default)]
            reveal_secrets: bool,
            /// Whether the route is held while it reads a path that its kind's schema lacks.
            check_paths: Option<bool>,
            $($own)*
        }

        impl $name {
            /// `route` gives the name, and the defaults of `changesOnly`, `events` and `orderBy`.
            fn complete(&self, mut route: $crate::Route) -> $crate::Route {
                route.watch = self.watch.clone();
                route.fields = self.fields.clone();
                route.when = self.when.clone();
                route.until = self.until.clone();
                route.keep_for = self.keep_for;
                route.at = self.at.clone();
                if let Some(group_by) = &self.group_by {
                    route = route.grouped_by(group_by.clone());
                }
                route.selected_for = self.selected_for.or(route.selected_for);
                route.cooldown = self.cooldown;
                route.previous = self.previous;
                route.changes_only = self.changes_only.unwrap_or(route.changes_only);
                route.events = self.events.clone().unwrap_or(route.events);
                route.order_by = self.order_by.unwrap_or(route.order_by);
                route.resync = self.resync;
                route.follow_up = self.follow_up.clone();
                route.reveal_secrets = self.reveal_secrets;
                route.check_paths = self.check_paths.unwrap_or(true);
                route
            }
        }
    };
}
