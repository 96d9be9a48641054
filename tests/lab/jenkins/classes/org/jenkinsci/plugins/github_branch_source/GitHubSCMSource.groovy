package org.jenkinsci.plugins.github_branch_source

import jenkins.plugins.git.AbstractGitSCMSource
import jenkins.scm.api.trait.SCMSourceTrait
import org.eclipse.jgit.transport.RefSpec

class GitHubSCMSource extends AbstractGitSCMSource {
    final String repoOwner
    final String repository
    String credentialsId
    List<SCMSourceTrait> traits = []

    GitHubSCMSource(String repoOwner, String repository) {
        this.repoOwner = repoOwner
        this.repository = repository
    }

    String getRemote() {
        return "https://github.com/${repoOwner}/${repository}.git"
    }

    protected List<RefSpec> getRefSpecs() {
        return [new RefSpec('+refs/heads/*:refs/remotes/origin/*'), new RefSpec('+refs/pull/*/head:refs/remotes/origin/pr/*')]
    }
}
