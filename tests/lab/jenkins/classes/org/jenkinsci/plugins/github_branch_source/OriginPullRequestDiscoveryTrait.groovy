package org.jenkinsci.plugins.github_branch_source

import jenkins.scm.api.trait.SCMSourceTrait

class OriginPullRequestDiscoveryTrait extends SCMSourceTrait {
}
