// Written by watchpost: makes the global Pipeline libraries equal to a list.
import groovy.json.JsonOutput
import groovy.json.JsonSlurperClassic
import jenkins.plugins.git.GitSCMSource
import jenkins.plugins.git.traits.BranchDiscoveryTrait
import jenkins.plugins.git.traits.RefSpecsSCMSourceTrait
import jenkins.scm.api.SCMSource
import jenkins.scm.api.trait.SCMSourceTrait
import org.jenkinsci.plugins.workflow.libs.GlobalLibraries
import org.jenkinsci.plugins.workflow.libs.LibraryConfiguration
import org.jenkinsci.plugins.workflow.libs.SCMSourceRetriever

// Values from the cluster are data, never Groovy text.
String encoded = ['DOCUMENT'].join('')
Map document = (Map) new JsonSlurperClassic().parseText(new String(encoded.decodeBase64(), 'UTF-8'))

SCMSource sourceOf(LibraryConfiguration library) {
    return library?.retriever instanceof SCMSourceRetriever ? ((SCMSourceRetriever) library.retriever).scm : null
}

GitSCMSource gitOf(LibraryConfiguration library) {
    return sourceOf(library) instanceof GitSCMSource ? (GitSCMSource) sourceOf(library) : null
}

String idOf(LibraryConfiguration library) {
    return sourceOf(library)?.id ?: ''
}

Map describe(LibraryConfiguration library) {
    if (library == null) {
        return null
    }
    return [name: library.name, url: gitOf(library)?.remote ?: '', tag: library.defaultVersion ?: '',
            credentialsId: gitOf(library)?.credentialsId ?: null, implicit: library.implicit]
}

// Not every version of the plugins has each of these.
void carryOver(Object from, Object to, List<String> names) {
    for (String name : names) {
        if (from?.hasProperty(name) && to.hasProperty(name)) {
            to.hasProperty(name).setProperty(to, from.hasProperty(name).getProperty(from))
        }
    }
}

// The id records which optional settings were declared, so that withdrawing one resets it,
// while one that was never declared stays as it was.
LibraryConfiguration build(Map wanted, LibraryConfiguration old, String prefix) {
    List<String> declared = ['credentialsId', 'implicit'].findAll { String key -> wanted[key] != null }
    List<String> wasDeclared = idOf(old).startsWith(prefix) ? idOf(old).substring(prefix.length()).split(':')[0].tokenize(',') : declared

    GitSCMSource source = new GitSCMSource((String) wanted.url)
    source.setId(prefix + declared.join(',') + ':' + wanted.name)
    carryOver(gitOf(old), source, ['credentialsId'] - wasDeclared)
    if (wanted.credentialsId != null) {
        source.setCredentialsId((String) wanted.credentialsId)
    }
    List<SCMSourceTrait> traits = []
    traits.add(new BranchDiscoveryTrait())
    traits.add(new RefSpecsSCMSourceTrait('+refs/heads/*:refs/remotes/@{remote}/*', '+refs/changes/*:refs/remotes/@{remote}/*'))
    for (SCMSourceTrait theirs : gitOf(old)?.traits) {
        if (!traits*.getClass().contains(theirs.getClass())) {
            traits.add(theirs)
        }
    }
    source.setTraits(traits)

    SCMSourceRetriever retriever = new SCMSourceRetriever(source)
    carryOver(old?.retriever, retriever, ['libraryPath', 'clone'])

    LibraryConfiguration library = new LibraryConfiguration((String) wanted.name, retriever)
    library.setDefaultVersion((String) wanted.tag)
    carryOver(old, library, ['allowVersionOverride', 'includeInChangesets', 'cachingConfiguration', 'implicit'] - wasDeclared)
    if (wanted.implicit != null) {
        library.setImplicit((boolean) wanted.implicit)
    }
    return library
}

String prefix = (String) document.prefix
List<Map> differences = []
List<String> taken = []

// Other clusters and namespaces may be running this script too.
synchronized (GlobalLibraries.get()) {
    Map<String, LibraryConfiguration> before = [:]
    Map<String, LibraryConfiguration> after = [:]
    for (LibraryConfiguration library : GlobalLibraries.get().libraries) {
        before.putIfAbsent(library.name, library)
    }
    for (Map wanted : (List<Map>) document.libraries) {
        LibraryConfiguration old = before[((String) wanted.name).trim()]
        if (idOf(old).startsWith('watchpost:') && !idOf(old).startsWith(prefix)) {
            taken.add((String) wanted.name)
            continue
        }
        LibraryConfiguration library = build(wanted, old, prefix)
        boolean same = describe(old) == describe(library) && idOf(old) == idOf(library)
        after.put(((String) wanted.name).trim(), same ? old : library)
        if (!same) {
            differences.add([from: describe(old), to: describe(library)])
        }
    }

    // The list that Jenkins gives out may be unmodifiable.
    List<LibraryConfiguration> libraries = []
    for (LibraryConfiguration old : GlobalLibraries.get().libraries) {
        if (after.containsKey(old.name)) {
            libraries.add(after.remove(old.name))
        } else if (idOf(old).startsWith(prefix)) {
            differences.add([from: describe(old)])
        } else {
            libraries.add(old)
        }
    }
    libraries.addAll(after.values())
    if (differences && !document.dryRun) {
        GlobalLibraries.get().setLibraries(libraries)
    }
}

// Assembled here, so that an error that quotes this script is never taken for success.
println(['watchpost', 'done', JsonOutput.toJson([differences: differences, taken: taken]).getBytes('UTF-8').encodeBase64().toString()].join(':'))
