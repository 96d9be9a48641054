//! A sorted map from names to small values, which takes little more memory than the values themselves.
//!
//! A `BTreeMap<String, V>` makes an allocation for each key, and leaves its nodes half empty when the keys come in
//! order, as a list's do. Here neighbouring rows share a page. A page is exactly as large as its rows, and holds the
//! beginning that their names have in common only once.

use std::{
    collections::BTreeMap,
    fmt,
    ops::{Bound, Range},
};

/// A page with more rows than this is split in two. An insertion moves up to this many.
const MAX_ROWS: usize = 128;
/// With this limit, a page's text is short enough for offsets of 16 bits. A namespace and a Pod's name take at most 318.
pub(super) const MAX_NAME_BYTES: usize = 500;

#[derive(Clone)]
pub(super) struct NameMap<V> {
    /// Each page is filed under the lowest name that it may hold. No page is empty.
    pages: BTreeMap<Box<str>, Page<V>>,
    len: usize,
}

/// A row's name, in the two parts in which its page stores it.
#[derive(Clone, Copy)]
pub(super) struct Name<'a> {
    pub prefix: &'a str,
    pub suffix: &'a str,
}

#[derive(Clone)]
struct Page<V> {
    /// Every name of the page begins with this.
    prefix: Box<str>,
    /// The rest of each name, in any order.
    text: String,
    /// For each row, in order of their names: where its name is in `text`, and its value.
    suffixes: Vec<Range<u16>>,
    values: Vec<V>,
}

impl<V> Default for NameMap<V> {
    fn default() -> Self {
        Self { pages: BTreeMap::new(), len: 0 }
    }
}

impl<V: Clone> NameMap<V> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get(&self, name: &str) -> Option<&V> {
        let (_, page) = self.pages.range::<str, _>(up_to(name)).next_back()?;
        Some(&page.values[page.find(name)?])
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut V> {
        let (_, page) = self.pages.range_mut::<str, _>(up_to(name)).next_back()?;
        let row = page.find(name)?;
        Some(&mut page.values[row])
    }

    /// Adds a row. The name must be new, and no longer than [`MAX_NAME_BYTES`].
    pub fn insert(&mut self, name: &str, value: V) {
        self.len += 1;
        let Some((_, page)) = self.pages.range_mut::<str, _>(up_to(name)).next_back() else {
            self.pages.insert("".into(), Page::of(&[(name.into(), value)]));
            return;
        };
        page.insert(name, value);
        if page.values.len() > MAX_ROWS {
            let rows = page.rows();
            let (lower, upper) = rows.split_at(MAX_ROWS / 2);
            *page = Page::of(lower);
            self.pages.insert(upper[0].0.as_str().into(), Page::of(upper));
        }
    }

    pub fn remove(&mut self, name: &str) {
        let Some((lowest, page)) = self.pages.range_mut::<str, _>(up_to(name)).next_back() else { return };
        let Some(row) = page.find(name) else { return };
        self.len -= 1;
        if page.values.len() > 1 {
            page.remove(row);
        } else {
            let lowest = lowest.clone();
            self.pages.remove(&lowest);
        }
    }

    /// The rows in order, from the first whose name is not below `start`.
    pub fn starting_at(&self, start: &str) -> impl Iterator<Item = (Name<'_>, &V)> + use<'_, V> {
        let first_page = self.pages.range::<str, _>(up_to(start)).next_back().map(|(_, page)| page);
        let in_first_page = first_page.map(|page| page.starting_at(page.rows_below(start)));
        let later_pages = self.pages.range::<str, _>((Bound::Excluded(start), Bound::Unbounded));
        in_first_page.into_iter().flatten().chain(later_pages.flat_map(|(_, page)| page.starting_at(0)))
    }

    /// The rows in order. Each page is freed once it has been read.
    pub fn into_rows(self) -> impl Iterator<Item = (String, V)> {
        self.pages.into_values().flat_map(|page| page.rows())
    }
}

impl<V: Clone> Page<V> {
    /// `rows` must be in order.
    fn of(rows: &[(String, V)]) -> Self {
        let prefix = rows.iter().map(|(name, _)| name.as_str()).reduce(common_prefix).unwrap_or_default();
        let mut text = String::with_capacity(rows.iter().map(|(name, _)| name.len() - prefix.len()).sum());
        let suffixes = rows.iter().map(|(name, _)| append(&mut text, &name[prefix.len()..])).collect();
        Self { prefix: prefix.into(), text, suffixes, values: rows.iter().map(|(_, value)| value.clone()).collect() }
    }

    fn rows(&self) -> Vec<(String, V)> {
        self.starting_at(0).map(|(name, value)| (name.joined(), value.clone())).collect()
    }

    fn starting_at(&self, row: usize) -> impl Iterator<Item = (Name<'_>, &V)> {
        let names = self.suffixes[row..].iter().map(|place| Name { prefix: &self.prefix, suffix: self.suffix(place) });
        names.zip(&self.values[row..])
    }

    fn suffix(&self, place: &Range<u16>) -> &str {
        &self.text[usize::from(place.start)..usize::from(place.end)]
    }

    fn rows_below(&self, name: &str) -> usize {
        match name.strip_prefix(&*self.prefix) {
            Some(suffix) => self.suffixes.partition_point(|place| self.suffix(place) < suffix),
            None if name < &*self.prefix => 0,
            None => self.values.len(),
        }
    }

    fn find(&self, name: &str) -> Option<usize> {
        let suffix = name.strip_prefix(&*self.prefix)?;
        self.suffixes.binary_search_by(|place| self.suffix(place).cmp(suffix)).ok()
    }

    fn insert(&mut self, name: &str, value: V) {
        let row = self.rows_below(name);
        let Some(suffix) = name.strip_prefix(&*self.prefix) else {
            // The prefix gets shorter, so every suffix changes.
            let mut rows = self.rows();
            rows.insert(row, (name.into(), value));
            *self = Self::of(&rows);
            return;
        };
        self.text.reserve_exact(suffix.len());
        self.suffixes.reserve_exact(1);
        self.values.reserve_exact(1);
        self.suffixes.insert(row, append(&mut self.text, suffix));
        self.values.insert(row, value);
    }

    /// The room is kept, since a row that leaves is usually back once its event has been sent.
    fn remove(&mut self, row: usize) {
        self.values.remove(row);
        let Range { start, end } = self.suffixes.remove(row);
        self.text.drain(usize::from(start)..usize::from(end));
        for later in self.suffixes.iter_mut().filter(|place| place.start >= end) {
            *later = later.start - (end - start)..later.end - (end - start);
        }
    }
}

impl Name<'_> {
    fn joined(self) -> String {
        [self.prefix, self.suffix].concat()
    }
}

/// Shows only the rows, so that maps with equal rows look equal.
impl<V: Clone + fmt::Debug> fmt::Debug for NameMap<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.starting_at("").map(|(name, value)| (name.joined(), value))).finish()
    }
}

fn up_to(name: &str) -> (Bound<&str>, Bound<&str>) {
    (Bound::Unbounded, Bound::Included(name))
}

fn common_prefix<'a>(one: &'a str, other: &str) -> &'a str {
    let equal_bytes = one.bytes().zip(other.bytes()).take_while(|(ours, theirs)| ours == theirs).count();
    &one[..one.floor_char_boundary(equal_bytes)]
}

/// Adds a suffix to a page's text, and returns its place.
fn append(text: &mut String, suffix: &str) -> Range<u16> {
    let end_of = |text: &str| u16::try_from(text.len()).expect("a page's rows and their names are limited");
    let start = end_of(text);
    text.push_str(suffix);
    start..end_of(text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_page_can_be_filled_with_the_longest_names() {
        let name = |number: usize| format!("{number:x<MAX_NAME_BYTES$}");
        let mut map = NameMap::default();
        (0..3 * MAX_ROWS).for_each(|number| map.insert(&name(number), number));
        assert!((0..3 * MAX_ROWS).all(|number| map.get(&name(number)) == Some(&number)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, failure_persistence: None, ..ProptestConfig::default() })]

        /// `é` and `è` begin with the same byte, so a prefix could end inside one.
        #[test]
        fn it_behaves_as_a_btree_map_does(names in prop::collection::vec("[ab/éè]{0,5}", 0..2000)) {
            let mut map = NameMap::default();
            let mut expected = BTreeMap::new();
            // Each name comes if it is absent, and goes if it is there. In the end, all go.
            let mut toggle = |name: &String, value: usize| {
                assert_eq!(map.get(name), expected.get(name));
                if expected.remove(name).is_some() {
                    map.remove(name);
                } else {
                    expected.insert(name.clone(), value);
                    map.insert(name, value);
                }
                let start = &name[..name.floor_char_boundary(2)];
                let ours = map.starting_at(start).map(|(name, value)| (name.joined(), *value));
                let theirs = expected.range(start.to_owned()..).map(|(name, value)| (name.clone(), *value));
                assert!(ours.take(70).eq(theirs.take(70)));
                assert_eq!(map.len(), expected.len());
            };
            for (value, name) in names.iter().enumerate() {
                toggle(name, value);
            }
            let mut sorted = names.clone();
            sorted.sort();
            for name in &sorted {
                toggle(name, 0);
            }
            prop_assert!(map.pages.is_empty());
        }
    }
}
