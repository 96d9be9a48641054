//! A YAML document as it was typed, with the tags, anchors and spellings that serde never sees.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
};

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Span, Tag};

use crate::yaml::MAX_DEPTH;

/// The anchor id that the parser gives to a node without an anchor.
const NO_ANCHOR: usize = 0;

pub(crate) struct Tree<'a> {
    text: &'a str,
    pub root: Rc<Node>,
    used_anchors: HashSet<usize>,
}

pub(crate) struct Node {
    pub content: Content,
    /// The YAML tag as it was typed, with its `!`.
    pub tag: Option<String>,
    pub offset: usize,
    anchor: usize,
}

/// There is no variant for an alias, which is resolved to the node that it names.
pub(crate) enum Content {
    Scalar(Scalar),
    List(Vec<Rc<Node>>),
    Map(Vec<(Rc<Node>, Rc<Node>)>),
}

pub(crate) struct Scalar {
    /// Empty where nothing was typed.
    pub text: String,
    pub style: ScalarStyle,
    end: usize,
}

impl<'a> Tree<'a> {
    /// Parses the first document. Returns `None` if it is invalid YAML or nests too deeply.
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut events = Parser::new_from_str(text).map_while(Result::ok).filter(|(event, _)| {
            event.is_node() || matches!(event, Event::Alias(_) | Event::SequenceEnd | Event::MappingEnd)
        });
        let mut builder = Builder { text, anchors: HashMap::new(), used_anchors: HashSet::new() };
        let root = builder.node(events.next()?, &mut events, 0)?;
        Some(Self { text, root, used_anchors: builder.used_anchors })
    }

    pub fn has_unused_anchor(&self, node: &Node) -> bool {
        node.anchor != NO_ANCHOR && !self.used_anchors.contains(&node.anchor)
    }

    /// What follows the `#` of a comment that ends a scalar's line.
    pub fn comment_after(&self, scalar: &Scalar) -> Option<&str> {
        self.text.get(scalar.end..)?.lines().next()?.trim_start().strip_prefix('#')
    }
}

impl Node {
    /// The text of a scalar.
    pub fn text(&self) -> Option<&str> {
        if let Content::Scalar(scalar) = &self.content { Some(&scalar.text) } else { None }
    }

    /// Whether two nodes have the same texts in the same places, however each is laid out or quoted.
    pub fn is_like(&self, other: &Self) -> bool {
        match (&self.content, &other.content) {
            (Content::Scalar(ours), Content::Scalar(theirs)) => ours.text == theirs.text,
            (Content::List(ours), Content::List(theirs)) => {
                ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| ours.is_like(theirs))
            }
            (Content::Map(ours), Content::Map(theirs)) => {
                let is_in_theirs = |(key, value): &(Rc<Node>, Rc<Node>)| {
                    theirs.iter().any(|(their_key, their_value)| key.is_like(their_key) && value.is_like(their_value))
                };
                ours.len() == theirs.len() && ours.iter().all(is_in_theirs)
            }
            _ => false,
        }
    }

    pub fn is_null(&self) -> bool {
        let Content::Scalar(Scalar { text, style: ScalarStyle::Plain, .. }) = &self.content else { return false };
        self.tag.as_deref() != Some("!!str") && ["", "~", "null", "Null", "NULL"].contains(&text.as_str())
    }

    /// A list may also be written as comma-separated text.
    pub fn is_empty_list(&self) -> bool {
        match &self.content {
            Content::Scalar(scalar) => scalar.text.split(',').all(|item| item.trim().is_empty()),
            Content::List(items) => items.is_empty(),
            Content::Map(_) => false,
        }
    }
}

struct Builder<'a> {
    text: &'a str,
    anchors: HashMap<usize, Rc<Node>>,
    used_anchors: HashSet<usize>,
}

impl<'a> Builder<'a> {
    fn node(
        &mut self,
        (event, span): (Event<'a>, Span),
        rest: &mut impl Iterator<Item = (Event<'a>, Span)>,
        depth: usize,
    ) -> Option<Rc<Node>> {
        let start = span.start.byte_offset()?;
        let content = match &event {
            _ if depth > MAX_DEPTH => return None,
            Event::Alias(anchor) => {
                self.used_anchors.insert(*anchor);
                return self.anchors.get(anchor).cloned();
            }
            Event::Scalar(text, style, ..) => {
                let end = span.end.byte_offset()?;
                // The parser gives `~` for a value that was left out.
                let is_left_out = text == "~" && *style == ScalarStyle::Plain && self.text.get(start..end) != Some("~");
                let text = if is_left_out { String::new() } else { text.to_string() };
                Content::Scalar(Scalar { text, style: *style, end })
            }
            Event::SequenceStart(..) => Content::List(self.children(rest, depth)?),
            _ => {
                let children = self.children(rest, depth)?;
                let pairs = children.iter().step_by(2).cloned().zip(children.iter().skip(1).step_by(2).cloned());
                Content::Map(pairs.collect())
            }
        };
        let offset = span.tag_start.and_then(|tag| tag.byte_offset()).unwrap_or(start);
        let anchor = event.anchor_id().unwrap_or(NO_ANCHOR);
        let node = Rc::new(Node { content, tag: event.tag().map(Tag::original), offset, anchor });
        if anchor != NO_ANCHOR {
            self.anchors.insert(anchor, node.clone());
        }
        Some(node)
    }

    fn children(&mut self, rest: &mut impl Iterator<Item = (Event<'a>, Span)>, depth: usize) -> Option<Vec<Rc<Node>>> {
        let mut children = Vec::new();
        loop {
            match rest.next()? {
                (Event::SequenceEnd | Event::MappingEnd, _) => return Some(children),
                next => children.push(self.node(next, rest, depth + 1)?),
            }
        }
    }
}
