#!/usr/bin/env bash
# Denies all traffic into a Namespace while it has the label isolated=true.
set -euo pipefail

options=(--namespace "$WATCHPOST_NAME")
if [ "${WATCHPOST_DRY_RUN:-}" = true ]; then
  options+=(--dry-run=server)
fi

# A typo in the selector must not open every Namespace.
if [ "$WATCHPOST_TYPE" = deleted ] && [ "${WATCHPOST_CAUSE:-}" = route-edited ]; then
  echo "the selector was edited, so the policy stays" >&2
  exit 0
fi

# A Namespace that loses the label counts as deleted.
if [ "$WATCHPOST_TYPE" = deleted ]; then
  exec kubectl delete networkpolicy deny-ingress --ignore-not-found --wait=false "${options[@]}"
fi

kubectl apply --server-side --force-conflicts "${options[@]}" --filename - <<'YAML'
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny-ingress}
spec: {podSelector: {}, policyTypes: [Ingress]}
YAML
