package org.jenkinsci.plugins.workflow.libs

class LibraryConfiguration {
    final String name
    final LibraryRetriever retriever
    String defaultVersion
    boolean implicit
    boolean allowVersionOverride = true
    boolean includeInChangesets = true

    LibraryConfiguration(String name, LibraryRetriever retriever) {
        this.name = name.trim()
        this.retriever = retriever
    }
}
