//! Which entries lack a secret on this machine. Such an entry is down, and the others run.

use super::SecretSource;

/// The secrets that one entry needs.
#[derive(Clone)]
pub struct EntrySecrets {
    /// The entry's route, such as `webhook.chat`.
    pub route: String,
    pub(super) sources: Vec<SecretSource>,
}

impl EntrySecrets {
    /// Names a variable or a file that is missing, and says what to do. Secrets in a cloud aren't checked.
    pub fn missing(&self) -> Option<String> {
        self.sources.iter().find_map(|source| {
            let lack = source.check_machine().err()?;
            Some(match source.in_store() {
                None => format!("{lack}; set it, and start again"),
                Some(_) => format!("{lack}; put the secret there"),
            })
        })
    }

    /// For a host that runs one function: logs each entry that is down, and fails if all are.
    pub fn require_one_usable(entries: &[Self]) -> Result<(), String> {
        let down: Vec<_> = entries.iter().filter_map(|entry| Some((&entry.route, entry.missing()?))).collect();
        if !down.is_empty() && down.len() == entries.len() {
            let lines: Vec<_> = down.iter().map(|(route, lack)| format!("route {route}: {lack}")).collect();
            return Err(lines.join("\n"));
        }
        for (route, reason) in down {
            tracing::error!(route, reason, "a secret is missing, so the route's events will fail");
        }
        Ok(())
    }
}
