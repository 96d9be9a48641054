//! Which parts of its variables an expression reads.
//!
//! A value is tracked for as long as it is plainly a part of a variable, or a selection of a list's elements. Once it
//! is used in any other way, all of it counts as read.

use cel::{Value, common::ast::operators};
use watchpost_event::{FieldPath, REQUESTED_AT, Step};

use crate::{
    Scope,
    helpers::Helper,
    syntax::{Call, IfAbsent, Loop, LoopKind, Node, Select},
};

/// A value that may come from more places than this counts as read whole, which bounds the work.
const MAX_PLACES: usize = 8;

/// A path into a variable, and how the value there is used.
#[derive(Clone, Default)]
pub(crate) struct Read {
    pub variable: &'static str,
    /// Keys, and [`Step::Each`] for any element of a list or key of a map.
    pub steps: Vec<Step>,
    pub usage: Usage,
    /// Whether `has`, `in` or `.?` allows the value to be absent.
    pub is_guarded: bool,
    /// Where `in` or `.?` needs a map to be there, even if it is empty: the number of steps that lead to that map.
    pub optional_after: Option<usize>,
    /// A helper reads the path, which nobody wrote and which most kinds lack.
    pub is_by_helper: bool,
    /// The value is some of this list's elements, or those in another order.
    is_rearranged: bool,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) enum Usage {
    /// The whole value is read, with all that it holds.
    #[default]
    Whole,
    /// The value is compared with this text.
    ComparedWith(String),
    /// The value is searched for this key or element. A map's other entries don't matter.
    Searched(String),
    /// Only the value's presence is tested.
    Presence,
    /// Only the value's length or keys are read.
    Length,
    /// Like `Length`, in order to take the element at this index.
    Indexed(usize),
}

impl Read {
    fn then(mut self, step: Step) -> Self {
        self.steps.push(step);
        Self { is_rearranged: false, ..self }
    }

    fn optional(mut self) -> Self {
        self.optional_after.get_or_insert(self.steps.len());
        Self { is_guarded: true, ..self }
    }

    /// The path to check against a schema. A final `[*]` is dropped, since a loop may be over a map and not a list.
    pub fn field(&self) -> FieldPath {
        FieldPath::from_steps(self.steps.strip_suffix(&[Step::Each]).unwrap_or(&self.steps).to_vec())
    }

    /// Whether every event has what is read, even a deletion.
    pub fn is_in_identity(&self) -> bool {
        let is_request = self.usage == Usage::Searched(REQUESTED_AT.into());
        match first_keys(&self.steps) {
            ["apiVersion" | "kind", ..]
            | ["metadata", "name" | "namespace" | "uid" | "resourceVersion", _]
            | ["metadata", "annotations", REQUESTED_AT] => true,
            keys => is_request && keys == ["metadata", "annotations", ""],
        }
    }
}

/// The first three steps as text, with `""` for one that is absent or is no key.
pub(crate) fn first_keys(steps: &[Step]) -> [&str; 3] {
    std::array::from_fn(|position| match steps.get(position) {
        Some(Step::Key(key)) => key.as_str(),
        _ => "",
    })
}

pub(crate) fn of(tree: &Node, scope: Scope) -> Vec<Read> {
    let mut finder = Finder { scope, loop_variables: Vec::new(), reads: Vec::new() };
    finder.read([tree]);
    finder.reads
}

/// The paths that a value may have come from. Empty for a value that the expression computed.
type Places = Vec<Read>;

struct Finder<'a> {
    scope: Scope,
    loop_variables: Vec<(&'a str, Places)>,
    reads: Vec<Read>,
}

impl<'a> Finder<'a> {
    fn record(&mut self, places: &[Read], usage: &Usage) {
        self.reads.extend(places.iter().map(|place| Read { usage: usage.clone(), ..place.clone() }));
    }

    /// Records how a node's value is used in computing a new value, which has no places of its own.
    fn use_as(&mut self, node: &'a Node, usage: &Usage) -> Places {
        let places = self.places(node);
        self.record(&places, usage);
        Places::new()
    }

    fn read(&mut self, nodes: impl IntoIterator<Item = &'a Node>) -> Places {
        for node in nodes {
            self.use_as(node, &Usage::Whole);
        }
        Places::new()
    }

    /// Returns the places that a node's value may come from, and the caller records how they are used. Anything else
    /// that the node reads is recorded here.
    fn places(&mut self, node: &'a Node) -> Places {
        match node {
            Node::Variable(name) => self.places_of_variable(name),
            Node::Select(select) => self.places_of_select(select),
            Node::Has(field) => {
                let tested = self.places(field).into_iter().map(|place| Read { is_guarded: true, ..place });
                self.record(&tested.collect::<Places>(), &Usage::Presence);
                Places::new()
            }
            Node::Choice(operands) => {
                let [test, yes, no] = &**operands;
                self.read([test]);
                self.places_of_either(yes, no)
            }
            Node::Loop(each) => self.places_of_loop(each),
            Node::Call(call) => self.places_of_call(call),
            Node::Helper(helper, objects) => self.read_by(helper, objects),
            _ => self.read(node.children()),
        }
    }

    fn read_by(&mut self, helper: &Helper, objects: &'a [Node]) -> Places {
        let places: Places = objects.iter().flat_map(|object| self.places(object)).collect();
        for path in helper.paths() {
            self.reads.extend(places.iter().map(|Read { variable, steps, .. }| Read {
                variable,
                steps: [steps, path.steps()].concat(),
                is_by_helper: true,
                ..Read::default()
            }));
        }
        Places::new()
    }

    fn places_of_variable(&self, name: &str) -> Places {
        if let Some((_, places)) = self.loop_variables.iter().rfind(|(variable, _)| *variable == name) {
            return places.clone();
        }
        let variable = self.scope.variables.iter().find(|variable| **variable == name);
        Places::from_iter(variable.map(|variable| Read { variable, ..Read::default() }))
    }

    fn places_of_select(&mut self, Select { of, key, if_absent }: &'a Select) -> Places {
        let mut places = self.places(of);
        if *if_absent == IfAbsent::EmptyOptional {
            places = places.into_iter().map(Read::optional).collect();
        }
        let step = match key {
            Node::Literal(Value::String(key)) => Step::Key(key.to_string()),
            Node::Literal(Value::Int(index)) => {
                for list in &places {
                    let index = usize::try_from(*index).ok().filter(|_| !list.is_rearranged);
                    self.record(std::slice::from_ref(list), &index.map_or(Usage::Length, Usage::Indexed));
                }
                Step::Each
            }
            _ => {
                self.record(&places, &Usage::Whole);
                return self.read([key]);
            }
        };
        places.into_iter().map(|place| place.then(step.clone())).collect()
    }

    fn places_of_call(&mut self, call: &'a Call) -> Places {
        match (call.name.as_str(), &call.args[..]) {
            (operators::IN, [member, container]) if let Some(member) = member.as_text() => {
                let searched: Places = self.places(container).into_iter().map(Read::optional).collect();
                self.record(&searched, &Usage::Searched(member.into()));
                Places::new()
            }
            (operators::EQUALS, [value, text] | [text, value]) if let Some(text) = text.as_text() => {
                self.use_as(value, &Usage::ComparedWith(text.into()))
            }
            ("size" | ".size", [container]) => self.use_as(container, &Usage::Length),
            (".hasValue", [optional]) => self.use_as(optional, &Usage::Presence),
            ("dyn" | ".value", [same]) => self.places(same),
            (".orValue" | ".or", [one, other]) => self.places_of_either(one, other),
            (operators::ADD, [one, other]) => rearranged(self.places_of_either(one, other)),
            (".reverse" | ".slice", [list, bounds @ ..]) => {
                self.read(bounds);
                let lists = self.places(list);
                self.record(&lists, &Usage::Length);
                rearranged(lists)
            }
            (_, args) => self.read(args),
        }
    }

    fn places_of_either(&mut self, one: &'a Node, other: &'a Node) -> Places {
        let places = [self.places(one), self.places(other)].concat();
        if places.len() <= MAX_PLACES {
            return places;
        }
        self.record(&places, &Usage::Whole);
        Places::new()
    }

    fn places_of_loop(&mut self, each: &'a Loop) -> Places {
        let ranges = self.places(&each.range);
        let is_over_optional = matches!(each.kind, LoopKind::OptMap | LoopKind::OptFlatMap);
        let (usage, items) = if is_over_optional {
            (Usage::Presence, ranges.clone())
        } else if each.key.is_some() {
            // The items may be a map's values, and no field path can go through those.
            (Usage::Whole, Places::new())
        } else {
            (Usage::Length, ranges.iter().map(|range| range.clone().then(Step::Each)).collect())
        };
        self.record(&ranges, &usage);

        let outer = self.loop_variables.len();
        self.loop_variables.extend(each.key.as_deref().map(|key| (key, Places::new())));
        self.loop_variables.push((&each.item, items));
        self.read(each.filter.iter().chain([&each.body]));
        self.loop_variables.truncate(outer);

        // `filter` and `sortBy` pass their elements on, so whatever follows decides how much of them is read.
        if matches!(each.kind, LoopKind::Filter | LoopKind::SortBy) { rearranged(ranges) } else { Places::new() }
    }
}

fn rearranged(places: Places) -> Places {
    places.into_iter().map(|place| Read { is_rearranged: true, ..place }).collect()
}
