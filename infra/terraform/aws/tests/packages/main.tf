# Zips for the tests to name. Nothing runs them.

terraform {
  required_version = ">= 1.9"

  required_providers {
    archive = { source = "hashicorp/archive", version = "~> 2.7" }
  }
}

data "archive_file" "this" {
  for_each                = toset(["jenkins-libraries", "node-tagger", "release-report"])
  type                    = "zip"
  output_path             = ".terraform/packages/x86_64/${each.key}.zip"
  source_content          = each.key
  source_content_filename = "bootstrap"
}

output "zips" {
  description = "Where they are."
  value       = [for zip in data.archive_file.this : zip.output_path]
}
