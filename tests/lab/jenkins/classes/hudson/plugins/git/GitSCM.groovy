package hudson.plugins.git

import hudson.scm.SCM

class GitSCM extends SCM {
    final List<UserRemoteConfig> userRemoteConfigs
    // In Jenkins, a list of GitSCMExtension.
    final List<Object> extensions = []

    GitSCM(List<UserRemoteConfig> userRemoteConfigs) {
        this.userRemoteConfigs = userRemoteConfigs
    }
}
