variables {
  consumers = {}
}

run "the_most_specific_rename_wins" {
  variables {
    functions = { node-tagger = {
      labels      = "team, ex.com/*, ex.com/cost/centre"
      annotations = null
      rename      = { "ex.com/*" = "ex:*", "ex.com/cost/*" = "cost:*", "ex.com/tier" = "Tier" }
    } }
  }
  assert {
    condition     = output.tag_names == tolist(["Tier", "cost:*", "cost:centre", "ex:*", "team"])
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

run "an_unknown_function_is_refused" {
  command = plan
  variables { functions = { tagger = { labels = ["team"] } } }
  expect_failures = [var.functions]
}
