package org.jenkinsci.plugins.workflow.libs

import jenkins.scm.api.SCMSource

class SCMSourceRetriever extends LibraryRetriever {
    final SCMSource scm
    String libraryPath

    SCMSourceRetriever(SCMSource scm) {
        this.scm = scm
    }
}
