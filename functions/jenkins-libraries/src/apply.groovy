// Written by watchpost: makes the global Pipeline libraries equal to a list.
import groovy.json.JsonOutput
import groovy.json.JsonSlurperClassic
import hudson.plugins.git.GitSCM
import hudson.plugins.git.UserRemoteConfig
import jenkins.plugins.git.AbstractGitSCMSource
import jenkins.plugins.git.GitSCMSource
import jenkins.plugins.git.traits.BranchDiscoveryTrait
import jenkins.plugins.git.traits.RefSpecsSCMSourceTrait
import jenkins.plugins.git.traits.TagDiscoveryTrait
import jenkins.scm.api.SCMSource
import jenkins.scm.api.trait.SCMSourceTrait
import org.codehaus.groovy.runtime.InvokerHelper
import org.jenkinsci.plugins.workflow.libs.GlobalLibraries
import org.jenkinsci.plugins.workflow.libs.LibraryConfiguration
import org.jenkinsci.plugins.workflow.libs.SCMRetriever
import org.jenkinsci.plugins.workflow.libs.SCMSourceRetriever

// Values from the cluster are data, never Groovy text.
String encoded = ['DOCUMENT'].join('')
Map document = (Map) new JsonSlurperClassic().parseText(new String(encoded.decodeBase64(), 'UTF-8'))

SCMSource sourceOf(LibraryConfiguration library) {
    return library?.retriever instanceof SCMSourceRetriever ? ((SCMSourceRetriever) library.retriever).scm : null
}

String idOf(LibraryConfiguration library) {
    return sourceOf(library)?.id ?: ''
}

// How a library is fetched, in the terms of a plain Git source. Null if those can't say it all.
Map gitOf(LibraryConfiguration library) {
    if (library == null) {
        return [refSpecs: [], traits: []]
    }
    if (sourceOf(library) instanceof AbstractGitSCMSource) {
        return modernGit((AbstractGitSCMSource) sourceOf(library))
    }
    Object legacy = library.retriever instanceof SCMRetriever ? ((SCMRetriever) library.retriever).scm : null
    return legacy instanceof GitSCM ? legacyGit((GitSCM) legacy) : null
}

// Git's own source, or that of a service such as GitHub, whose traits mean nothing to Git's.
Map modernGit(AbstractGitSCMSource source) {
    boolean isPlainGit = source instanceof GitSCMSource
    List<String> refSpecs = []
    List<SCMSourceTrait> traits = []
    for (SCMSourceTrait theirs : source.traits) {
        if (theirs instanceof RefSpecsSCMSourceTrait) {
            refSpecs.addAll(((RefSpecsSCMSourceTrait) theirs).asStrings())
        } else if (isPlainGit || theirs.getClass().name.startsWith('jenkins.plugins.git.traits.')) {
            traits.add(theirs)
        } else if (theirs.hasProperty('credentialsId')) {
            // A second credential, for checking out over SSH.
            return null
        }
    }
    if (!isPlainGit) {
        // The method is protected.
        for (Object refSpec : (List) InvokerHelper.invokeMethod(source, 'getRefSpecs', null)) {
            refSpecs.add(asTemplate(refSpec.toString(), 'origin'))
        }
    }
    return [url: source.remote, credentialsId: source.credentialsId, refSpecs: refSpecs, traits: traits]
}

Map legacyGit(GitSCM scm) {
    if (scm.userRemoteConfigs.size() != 1 || !scm.extensions.isEmpty()) {
        return null
    }
    UserRemoteConfig remote = scm.userRemoteConfigs.get(0)
    String written = remote.refspec ?: ''
    // Only a legacy source expands variables.
    if (written.contains('$')) {
        return null
    }
    List<String> refSpecs = []
    for (String refSpec : written.tokenize()) {
        refSpecs.add(asTemplate(refSpec, remote.name ?: 'origin'))
    }
    return [url: remote.url, credentialsId: remote.credentialsId, refSpecs: refSpecs, traits: []]
}

String asTemplate(String refSpec, String remoteName) {
    return refSpec.replace(':refs/remotes/' + remoteName + '/', ':refs/remotes/@{remote}/')
}

// Without this trait, Git is asked for branches alone, and a tag that none of them holds is not found.
boolean findsTags(LibraryConfiguration library) {
    return ((List) gitOf(library).traits).any { Object theirs -> theirs instanceof TagDiscoveryTrait }
}

Map describe(LibraryConfiguration library) {
    if (library == null) {
        return null
    }
    return [name: library.name, url: gitOf(library)?.get('url') ?: '', tag: library.defaultVersion ?: '',
            credentialsId: gitOf(library)?.get('credentialsId') ?: null, implicit: library.implicit]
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
    Map oldGit = gitOf(old)
    if (wanted.credentialsId != null) {
        source.setCredentialsId((String) wanted.credentialsId)
    } else if (!wasDeclared.contains('credentialsId')) {
        source.setCredentialsId((String) oldGit.credentialsId)
    }
    Set<String> refSpecs = new LinkedHashSet<String>()
    refSpecs.add('+refs/heads/*:refs/remotes/@{remote}/*')
    refSpecs.add('+refs/changes/*:refs/remotes/@{remote}/*')
    refSpecs.addAll((List<String>) oldGit.refSpecs)
    List<SCMSourceTrait> traits = []
    traits.add(new BranchDiscoveryTrait())
    traits.add(new RefSpecsSCMSourceTrait(refSpecs as String[]))
    traits.add(new TagDiscoveryTrait())
    for (SCMSourceTrait theirs : (List<SCMSourceTrait>) oldGit.traits) {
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
List<String> unconvertible = []
// Libraries whose declaration is faulty stay as they are. A blank name could be that of any.
List<String> faulty = []

// Other clusters and namespaces may be running this script too.
synchronized (GlobalLibraries.get()) {
    Map<String, LibraryConfiguration> before = [:]
    Map<String, LibraryConfiguration> after = [:]
    for (LibraryConfiguration library : GlobalLibraries.get().libraries) {
        before.putIfAbsent(library.name, library)
    }
    for (Map wanted : (List<Map>) document.libraries) {
        if (wanted.faulty) {
            faulty.add(((String) wanted.name).trim())
            continue
        }
        LibraryConfiguration old = before[((String) wanted.name).trim()]
        if (idOf(old).startsWith('watchpost:') && !idOf(old).startsWith(prefix)) {
            taken.add((String) wanted.name)
            continue
        }
        if (gitOf(old) == null) {
            unconvertible.add((String) wanted.name)
            continue
        }
        LibraryConfiguration library = build(wanted, old, prefix)
        boolean same = describe(old) == describe(library) && idOf(old) == idOf(library) && findsTags(old)
        after.put(((String) wanted.name).trim(), same ? old : library)
        if (!same) {
            differences.add([from: describe(old), to: describe(library), addsTagDiscovery: !findsTags(old)])
        }
    }

    // The list that Jenkins gives out may be unmodifiable.
    List<LibraryConfiguration> libraries = []
    for (LibraryConfiguration old : GlobalLibraries.get().libraries) {
        if (after.containsKey(old.name)) {
            libraries.add(after.remove(old.name))
        } else if (idOf(old).startsWith(prefix) && !faulty.contains(old.name) && !faulty.contains('')) {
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
String report = JsonOutput.toJson([differences: differences, taken: taken, unconvertible: unconvertible])
println(['watchpost', 'done', report.getBytes('UTF-8').encodeBase64().toString()].join(':'))
