package jenkins.plugins.git

import jenkins.scm.api.trait.SCMSourceTrait

class GitSCMSource extends AbstractGitSCMSource {
    final String remote
    String credentialsId
    List<SCMSourceTrait> traits = []

    GitSCMSource(String remote) {
        this.remote = remote
    }
}
