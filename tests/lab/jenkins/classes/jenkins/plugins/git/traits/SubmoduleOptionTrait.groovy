package jenkins.plugins.git.traits

import jenkins.scm.api.trait.SCMSourceTrait

class SubmoduleOptionTrait extends SCMSourceTrait {
}
