package org.jenkinsci.plugins.workflow.libs

class LibraryRetriever {
}
