import json
import ssl
import sys

from kubernetes import client, config

namespace = json.load(sys.stdin)["data"]["metadata"]
pods = namespace["labels"].get("pods", "10")
if not pods.isdigit():
    print(f"the label pods={pods} is no number", file=sys.stderr)
    sys.exit(65)  # A retry can't help.

quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "trial"}, "spec": {"hard": {"pods": pods}}}
api = client.CoreV1Api(config.new_client_from_config())
# Python 3.13's default refuses a CA with no key identifier, as old EKS and GKE clusters have. This still verifies.
api.api_client.rest_client.pool_manager.connection_pool_kw["ssl_context"] = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
# A server-side apply, so that a repeat is harmless.
api.patch_namespaced_resource_quota(
    "trial", namespace["name"], quota, field_manager="quota", force=True, _content_type="application/apply-patch+yaml"
)
