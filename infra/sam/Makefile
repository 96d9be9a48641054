# What `sam build` runs. Set PACKAGES to use zips that are built already.

build-NodeTagger: unpack-node-tagger
build-NamespaceValues: unpack-namespace-values
build-JenkinsLibraries: unpack-jenkins-libraries
build-FluxInstall: unpack-flux-install
build-ReleaseReport: unpack-release-report

unpack-%:
	$(if $(PACKAGES),,../package $*)
	unzip -q -o "$(or $(PACKAGES),../../dist)/x86_64/$*.zip" -d "$(ARTIFACTS_DIR)"
