package hudson.plugins.git

class UserRemoteConfig {
    final String url
    final String name
    final String refspec
    final String credentialsId

    UserRemoteConfig(String url, String name, String refspec, String credentialsId) {
        this.url = url
        this.name = name
        this.refspec = refspec
        this.credentialsId = credentialsId
    }
}
