package jenkins.scm.api.trait

abstract class SCMSourceTrait {
}
