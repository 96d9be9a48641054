package org.jenkinsci.plugins.workflow.libs

import hudson.scm.SCM

class SCMRetriever extends LibraryRetriever {
    final SCM scm
    String libraryPath

    SCMRetriever(SCM scm) {
        this.scm = scm
    }
}
