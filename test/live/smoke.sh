#!/usr/bin/env bash
# The live smoke test. It makes an AKS cluster in the subscription that az uses, deploys Joiner, has it buy and remove
# a node, uninstalls it and deletes both resource groups. It costs money, so it runs only when asked:
#
#   JOINER_LIVE_LOCATION=westeurope test/live/smoke.sh
set -euo pipefail

location=${JOINER_LIVE_LOCATION:?Name a region to run the live smoke test, which creates resources that are billed}
repository=$(cd "$(dirname "$0")/../.." && pwd)
name=smoke-$(date +%s)
work=$(mktemp -d)
export KUBECONFIG=$work/kubeconfig
cd "$work"

joiner() { node "$repository/dist/cli/main.js" "$@"; }

within() {
  local deadline=$((SECONDS + $1 * 60))
  shift
  until "$@"; do
    ((SECONDS < deadline)) || return 1
    sleep 20
  done
}

vms() { az vm list --resource-group "$name-nodes" --query 'length(@)' --output tsv; }
no_vms() { [[ $(vms) == 0 ]]; }

clean_up() {
  local status=$?
  set +e
  if [[ -f joiner.settings.json ]]; then
    ((status == 0)) || { joiner status; joiner dlq list; }
    # Role assignments on the subscription would outlive the groups.
    joiner uninstall --keep-nodes --yes
  fi
  az group delete --name "joiner-$name" --yes --no-wait
  az group delete --name "$name" --yes --no-wait
  rm -rf "$work"
  exit "$status"
}
trap clean_up EXIT

ssh-keygen -q -t rsa -N '' -f key
az group create --name "$name" --location "$location" --output none
az aks create --resource-group "$name" --name "$name" --node-resource-group "$name-nodes" --node-count 1 \
  --network-plugin azure --network-plugin-mode overlay --enable-aad --enable-oidc-issuer --ssh-key-value key.pub \
  --output none
az aks get-credentials --resource-group "$name" --name "$name" --admin --file "$KUBECONFIG"

joiner deploy --cluster "$name" --cluster-resource-group "$name" --max-vcpus 8 --max-hourly-cost 1
kubectl apply --filename "$repository/examples/quickstart/pool.yaml"
within 20 joiner doctor
# It prints each stage's real time.
joiner verify --yes

kubectl create deployment smoke --image mcr.microsoft.com/oss/kubernetes/pause:3.6 --replicas 0
kubectl patch deployment smoke --patch \
  '{"spec":{"replicas":1,"template":{"spec":{"nodeSelector":{"karpenter.sh/nodepool":"default"}}}}}'
kubectl rollout status deployment/smoke --timeout 10m
[[ $(vms) == 1 ]]

nodes=$(kubectl get nodes --output name)
joiner deploy
sleep 300
[[ $(kubectl get nodes --output name) == "$nodes" ]]

kubectl delete deployment smoke
within 20 no_vms
[[ $(joiner dlq list) == 'No dead letters.' ]]
joiner uninstall --drain-nodes --yes
echo 'The live smoke test passed.'
