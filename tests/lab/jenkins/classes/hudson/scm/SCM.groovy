package hudson.scm

abstract class SCM {
}
