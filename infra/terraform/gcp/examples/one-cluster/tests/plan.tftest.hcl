mock_provider "google" {
  mock_data "google_project" { defaults = { number = "42" } }
  mock_data "google_container_cluster" { defaults = { master_auth = [{ cluster_ca_certificate = "" }] } }
}

mock_provider "helm" {}

run "a_zonal_cluster_plans_from_an_empty_state" {
  command = plan
  variables {
    project = "acme-hub"
    region  = "europe-west1"
    zone    = "europe-west1-b"
    cluster = "prod"
    image   = "registry.example.org/watchpost"
  }

  assert {
    condition     = data.google_container_cluster.this.location == "europe-west1-b"
    error_message = "The cluster is looked for in its zone."
  }
}
