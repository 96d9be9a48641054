package jenkins.plugins.git

import jenkins.scm.api.SCMSource
import jenkins.scm.api.trait.SCMSourceTrait
import org.eclipse.jgit.transport.RefSpec

abstract class AbstractGitSCMSource extends SCMSource {
    abstract String getRemote()

    abstract String getCredentialsId()

    abstract List<SCMSourceTrait> getTraits()

    protected List<RefSpec> getRefSpecs() {
        return []
    }
}
