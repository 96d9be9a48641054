package jenkins.plugins.git

import jenkins.scm.api.SCMSource
import jenkins.scm.api.trait.SCMSourceTrait

class GitSCMSource extends SCMSource {
    final String remote
    String credentialsId
    List<SCMSourceTrait> traits = []

    GitSCMSource(String remote) {
        this.remote = remote
    }
}
