package org.jenkinsci.plugins.github_branch_source

import jenkins.scm.api.trait.SCMSourceTrait

class SSHCheckoutTrait extends SCMSourceTrait {
    final String credentialsId

    SSHCheckoutTrait(String credentialsId) {
        this.credentialsId = credentialsId
    }
}
