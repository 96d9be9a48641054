//! Uninstalling: removes our finalizer from library objects, and removes our libraries from Jenkins.

use watchpost_runtime::{Edit, Failure};

use super::{API, Jenkins, LIBRARIES, SharedLibrary, has_finalizer, relay, set_finalizer};
use crate::{Task, library::Wanted};

pub(crate) async fn release_library(task: &Task<'_>, edits: &mut Vec<Edit>) -> Result<(), Failure> {
    let libraries: Vec<SharedLibrary> = task.api(API, LIBRARIES).list("").await?;
    for library in
        libraries.iter().filter(|library| library.metadata.name == task.event.object.name && has_finalizer(library))
    {
        if !set_finalizer(task, library, false, edits).await? {
            return Err(Failure::retry("it has just changed; is the function stopped?"));
        }
    }
    Ok(())
}

/// Leaves each Jenkins with the libraries that its own object declares.
pub(crate) async fn withdraw_libraries(task: &Task<'_>, edits: &mut Vec<Edit>) -> Result<(), Failure> {
    let is_relayed = task.settings().direct.is_none();
    let relay_owner = if is_relayed { relay::relay_owner(task).await? } else { None };
    for jenkins in task.api(API, "jenkins").list::<Jenkins>("").await? {
        let mut own = Wanted::default();
        for library in jenkins.spec.shared_libraries.iter().flatten() {
            // Ignore the error: an invalid library was never sent to Jenkins.
            own.add(library, String::new()).ok();
        }
        if !is_relayed {
            task.run_directly(Some(&jenkins), own.into_list(), edits).await?;
        } else if relay_owner.as_ref() == Some(&jenkins.metadata.name) {
            relay::hand_over(task, &jenkins, own.into_list(), edits).await?;
        }
    }
    Ok(())
}
