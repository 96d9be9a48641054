package jenkins.scm.api

abstract class SCMSource {
    private String id

    String getId() {
        if (id == null) {
            id = UUID.randomUUID().toString()
        }
        return id
    }

    void setId(String id) {
        if (this.id != null && this.id != id) {
            throw new IllegalStateException('The id cannot be changed after it has been set')
        }
        this.id = id
    }
}
