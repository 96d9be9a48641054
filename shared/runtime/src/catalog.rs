//! The `functions:` section, where each function owns its settings type.

use std::{fmt, marker::PhantomData, ops::Deref};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, DeserializeSeed, Error, MapAccess, Visitor},
};
use watchpost_config::{Diagnostic, Located, Route, Source};

use crate::{Function, Needs, entries::EntrySecrets};

/// A function's settings, which tell a host all that it needs to know about the function.
pub trait Settings: Send + Sync {
    /// The sink that carries the function's events, if the file names one.
    fn sink(&self) -> Option<&Located<String>>;

    /// The routes that send the function its events.
    fn routes(&self) -> Vec<Route>;

    /// The permissions that the function needs for one cluster. The argument is the cluster's name in its cloud.
    fn needs(&self, _cluster: &str) -> Needs {
        Needs::default()
    }

    /// The errors that show only once all of the function's settings have been read, each at its own place.
    fn diagnostics(&self) -> Vec<Diagnostic> {
        Vec::new()
    }

    /// Warnings about settings that are valid but probably unintended.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// Lets the function note which folders its settings came from.
    fn take_folders_from(&mut self, _source: &Source) {}

    /// Finds what this machine lacks for the function, such as a program. A host then refuses to start.
    fn check_machine(&self) -> Result<(), String> {
        Ok(())
    }

    /// For a function whose routes each have secrets of their own. A route that lacks one is down, and the others run.
    fn secrets(&self) -> Vec<EntrySecrets> {
        Vec::new()
    }

    /// What `watchpost test` does with the function's events.
    fn in_tests(&self) -> InTests {
        InTests::ShowEvents
    }

    /// Creates the function, which makes no requests until its first event.
    fn start(&self) -> Box<dyn Function>;
}

/// How much of a function can run with no network.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InTests {
    /// None of it, so a test sees the events themselves.
    ShowEvents,
    /// Its dry run, which reads nothing but the cluster.
    DryRun,
    /// All of it, since its only target is the cluster.
    Run,
}

/// Ties a settings type to its key under `functions:`.
pub trait Named: Settings + DeserializeOwned + 'static {
    /// The function's name.
    const NAME: &str;
}

/// The functions that a program knows.
pub trait Catalog {
    /// Refuses a name that isn't valid for a function.
    fn admit(_name: &str) -> Result<(), String> {
        Ok(())
    }

    /// Reads the value under `name`. `None` passes over a function that belongs to another program.
    fn read<'de, A: MapAccess<'de>>(name: &str, section: &mut A) -> Result<Option<Box<dyn Settings>>, A::Error>;
}

/// The configured functions of catalog `C`, by name, in the file's order.
pub struct Functions<C>(Vec<(String, Box<dyn Settings>)>, PhantomData<C>);

impl<C> Functions<C> {
    /// One function's settings.
    pub fn get(&self, name: &str) -> Option<&dyn Settings> {
        self.iter().find(|(known, _)| known == name).map(|(_, settings)| &**settings)
    }

    /// Each function's [`Settings::diagnostics`].
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        self.iter().flat_map(|(_, settings)| settings.diagnostics()).collect()
    }

    /// Calls [`Settings::take_folders_from`] on each function.
    pub fn take_folders_from(&mut self, source: &Source) {
        for (_, settings) in &mut self.0 {
            settings.take_folders_from(source);
        }
    }
}

impl<C> Default for Functions<C> {
    fn default() -> Self {
        Self(Vec::new(), PhantomData)
    }
}

impl<C> Deref for Functions<C> {
    type Target = [(String, Box<dyn Settings>)];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'de, C: Catalog> Deserialize<'de> for Functions<C> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self::default())
    }
}

/// Reads a function's name, so that an error points at it.
impl<'de, C: Catalog> DeserializeSeed<'de> for &Functions<C> {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<String, D::Error> {
        let name = String::deserialize(from)?;
        C::admit(&name).map(|()| name).map_err(Error::custom)
    }
}

impl<'de, C: Catalog> Visitor<'de> for Functions<C> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map from function names to their settings")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut section: A) -> Result<Self, A::Error> {
        while let Some(name) = section.next_key_seed(&self)? {
            if let Some(settings) = C::read(&name, &mut section)? {
                self.0.push((name, settings));
            }
        }
        Ok(self)
    }
}
