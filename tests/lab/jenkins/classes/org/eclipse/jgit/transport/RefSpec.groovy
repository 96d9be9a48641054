package org.eclipse.jgit.transport

class RefSpec {
    private final String spec

    RefSpec(String spec) {
        this.spec = spec
    }

    String toString() {
        return spec
    }
}
