# What this function must be allowed. After a change, run infra/generate.

connection: true

kubernetes:
  - rules: [{group: events.k8s.io, resource: events, verbs: create, within: "{namespaces}"}]

  # With no `source`, it is ConfigMaps if both `url` and `credentials` are given.
  - if: &from-config-maps [{source: configMaps}, {source: false, url: true, credentials: true}]
    rules: [{resource: configmaps, verbs: list, within: "{namespaces}"}]
  - if: &from-the-operator [{source: operator}, {source: false, url: false}, {source: false, credentials: false}]
    rules:
      - {group: v2.edp.epam.com, resource: jenkins, verbs: list, within: "{namespaces}"}
      - {group: v2.edp.epam.com, resource: jenkinssharedlibraries, verbs: list patch, within: "{namespaces}"}
      - {group: v2.edp.epam.com, resource: jenkinssharedlibraries/status, verbs: patch, within: "{namespaces}"}
      # In a Role, this covers that one Namespace.
      - {resource: namespaces, verbs: get, within: "{namespaces}"}

  - if: [{mode: relay}]
    rules:
      - {resource: configmaps, verbs: create, within: "{namespaces}"}
      - {resource: configmaps, verbs: get patch, within: "{namespaces}", name: jenkins-shared-libraries-controller}
      - {group: v2.edp.epam.com, resource: jenkinsscripts, verbs: create, within: "{namespaces}"}
      - {group: v2.edp.epam.com, resource: jenkinsscripts, verbs: get delete, within: "{namespaces}", name: jenkins-shared-libraries-controller}

  - if: [{mode: direct, url: false}]
    rules:
      - {group: networking.k8s.io, resource: ingresses, verbs: get, within: "{namespaces}"}
      - {group: route.openshift.io, resource: routes, verbs: get, within: "{namespaces}"}
  - if: [{mode: direct, credentials: false}]
    rules: [{resource: secrets, verbs: get, within: "{namespaces}"}]
  - if: [{credentials.secret: true}]
    rules: [{resource: secrets, verbs: get, within: "{credentials.secret}", name: "{credentials.secret}"}]

secret: credentials

deployment:
  needsOneOf: [mode]
  watchesWithin: "{namespaces}"
  examples:
    - if: *from-the-operator
      settings: "mode: relay, namespaces: [ci]"
    - if: *from-config-maps
      settings: "mode: direct, url: https://ci.example.org, credentials: {secret: ci/login}, namespaces: [ci]"
  sam: {secretName: JenkinsSecret}
