package org.jenkinsci.plugins.workflow.libs

class GlobalLibraries {
    private static final GlobalLibraries INSTANCE = new GlobalLibraries()
    private List<LibraryConfiguration> libraries = []
    // Not in Jenkins, where each of these writes a file.
    int saves

    static GlobalLibraries get() {
        return INSTANCE
    }

    List<LibraryConfiguration> getLibraries() {
        return Collections.unmodifiableList(libraries)
    }

    void setLibraries(List<LibraryConfiguration> libraries) {
        this.libraries = libraries
        saves++
    }
}
