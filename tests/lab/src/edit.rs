/// Edits a fixture.
pub trait Edit {
    /// Like `replace`, but fails the test if `old` is not there, as after a change to the fixture.
    fn edited(&self, old: &str, new: &str) -> String;
}

impl Edit for str {
    #[track_caller]
    fn edited(&self, old: &str, new: &str) -> String {
        assert!(self.contains(old), "there is no {old:?} in {self}");
        self.replace(old, new)
    }
}
