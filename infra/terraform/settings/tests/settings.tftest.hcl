variables {
  consumers = {}
}

run "the_most_specific_rename_wins" {
  variables {
    functions = { node-tagger = {
      labels = "team, ex.com/*, ex.com/cost/centre"
      rename = { "ex.com/*" = "ex:*", "ex.com/cost/*" = "cost:*", "ex.com/tier" = "Tier" }
    } }
  }
  assert {
    condition     = sort(output.tag_names_of["node-tagger"]) == tolist(["Tier", "cost:*", "cost:centre", "ex:*", "team"])
    error_message = "These are not the tags that the function writes."
  }
}

run "a_function_with_no_settings_is_refused" {
  command = plan
  variables { functions = { node-tagger = { labels = [] } } }
  expect_failures = [var.functions]
}

run "so_is_null" {
  command = plan
  variables { functions = { release-report = null } }
  expect_failures = [var.functions]
}

run "so_is_a_jenkins_that_trusts_every_namespace_unasked" {
  command = plan
  variables { functions = { jenkins-libraries = { mode = "relay" } } }
  expect_failures = [var.functions]
}

run "an_unknown_function_is_refused" {
  command = plan
  variables { functions = { tagger = { labels = ["team"] } } }
  expect_failures = [var.functions]
}

run "a_mistyped_key_is_named_at_either_level" {
  command = plan
  variables {
    functions = { namespace-values = { allReleases = true, resynk = "1h", pace = { pre = "1m" } } }
    consumers = { images = { route = { feilds = [], watch = { apiVersion = "v1", kind = "Pod", namespace = "shop" } } } }
  }
  expect_failures = [output.functions]

  assert {
    condition     = [for typo in local.typos : split("`", typo)[1]] == ["feilds", "watch.namespace", "pace.pre", "resynk"]
    error_message = "These are not the mistyped keys."
  }
}

run "hooks_have_their_keys_checked_and_their_secrets_found" {
  command = plan
  variables {
    consumers = {}
    functions = { webhook = { hooks = {
      chat = { watch = { apiVersion = "v1", kind = "Node" }, url = { awsSecret = "slack" }, slack = "{\"awsSecret\":\"text\"}" }
      cmdb = {
        watch   = { apiVersion = "v1", kind = "Pod" }, coolDown = "1m", url = { awsSecret = "slack" }
        headers = { Authorization = { awsSecret = "cmdb" } }, secrets = { key = { gcpSecret = "projects/p/secrets/key" } }
      }
    } } }
  }
  expect_failures = [output.functions]

  assert {
    condition     = [for typo in local.typos : split("`", typo)[1]] == ["coolDown"]
    error_message = "This is not the mistyped key."
  }

  assert {
    condition     = jsonencode([output.secrets_in.awsSecret.webhook, output.secrets_in.gcpSecret.webhook]) == jsonencode([["slack", "cmdb"], ["projects/p/secrets/key"]])
    error_message = "These are not the hooks' secrets."
  }
}

run "a_value_that_may_have_been_misread_is_named" {
  command = plan
  variables {
    consumers = { images = { route = { watch = { apiVersion = "v1", kind = "Pod", namespaces = [007] } } } }
    functions = { webhook = { hooks = { cmdb = {
      watch = { apiVersion = "v1", kind = "Pod", optional = true }, url = "https://example.org/1", when = null, previous = true
      body  = { version = 1.10, inner = [{ optional = false }], text = "\"a\":1, null", count = "{{ 5 }}" }
    } } } }
  }
  expect_failures = [output.functions]

  assert {
    condition = [for problem in local.misread : regex("^(.*?)(?:, which|\\. Give)", problem)[0]] == [
      "In functions.webhook, `when` has no value",
      "In functions.webhook, `version` is 1.1",
      "In consumers.images.route, an item is 7",
      "In functions.webhook, `optional` is false",
    ]
    error_message = "These are not the doubtful values."
  }
}
