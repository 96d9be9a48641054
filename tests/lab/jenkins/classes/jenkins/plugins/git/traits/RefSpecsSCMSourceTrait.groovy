package jenkins.plugins.git.traits

import jenkins.scm.api.trait.SCMSourceTrait

class RefSpecsSCMSourceTrait extends SCMSourceTrait {
    final List<String> templates

    RefSpecsSCMSourceTrait(String... templates) {
        this.templates = templates.toList()
    }

    List<String> asStrings() {
        return new ArrayList<String>(templates)
    }
}
