package hudson.scm

class SubversionSCM extends SCM {
}
