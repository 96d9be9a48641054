package jenkins.plugins.git.traits

import jenkins.scm.api.trait.SCMSourceTrait

class BranchDiscoveryTrait extends SCMSourceTrait {
}
