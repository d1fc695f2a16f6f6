#!/usr/bin/env bash
# The steps that deploy what "joiner deploy --export" wrote. Run it, or move its steps into your pipeline.
# kubectl's current context must be the cluster. After a failure, run it again.
set -euo pipefail
cd "$(dirname "$0")"
. ./joiner-names.sh

# A new role can take ten minutes to take effect.
patiently() {
  for _ in {1..20}; do
    "$@" && return
    sleep 30
  done
  "$@"
}

# 1. The Azure resources, unless a later release has stored what this one could not read.
exists=$(az group exists --subscription "$SUBSCRIPTION" --name "$GROUP" --output json)
if [[ $exists == true ]]; then
  formats=$(az resource list --subscription "$SUBSCRIPTION" --resource-group "$GROUP" \
    --query '[].tags."joiner.dev_stored-format"' --output tsv)
  for format in $formats; do
    if [ "$format" -gt "$STORED_FORMAT" ]; then
      echo "A later release has stored format $format here, and this one reads up to $STORED_FORMAT." >&2
      exit 1
    fi
  done
fi
if [[ $PROVIDER ]]; then az provider register --subscription "$SUBSCRIPTION" --namespace "$PROVIDER" --wait; fi
az deployment sub create --subscription "$SUBSCRIPTION" --name "$DEPLOYMENT" --location "$LOCATION" \
  --template-file template/infra/main.bicep --parameters parameters.json --output none

# 2. What they give: the other commands' settings, and the rest of the chart's values. Neither holds a secret.
az deployment sub show --subscription "$SUBSCRIPTION" --name "$DEPLOYMENT" \
  --query properties.outputs.settingsFile.value --output json >joiner.settings.json
az deployment sub show --subscription "$SUBSCRIPTION" --name "$DEPLOYMENT" \
  --query properties.outputs.chartValues.value --output json >generated-values.json
name=$(az deployment sub show --subscription "$SUBSCRIPTION" --name "$DEPLOYMENT" \
  --query properties.outputs.name.value --output tsv)

# 3. Each Service Bus subscription is born with a rule that matches everything. Only Joiner's may be left.
for function in $FUNCTIONS; do
  az servicebus topic subscription rule delete --subscription "$SUBSCRIPTION" --resource-group "$GROUP" \
    --namespace-name "$name" --topic-name "$TOPIC" --subscription-name "$function" --name '$Default' || true
  rules=$(az servicebus topic subscription rule list --subscription "$SUBSCRIPTION" --resource-group "$GROUP" \
    --namespace-name "$name" --topic-name "$TOPIC" --subscription-name "$function" --query '[].name' --output tsv)
  if [[ $rules != "$RULE" ]]; then
    echo "The subscription $function needs exactly the rule $RULE, and has: ${rules:-none}" >&2
    exit 1
  fi
done

# 4. The forwarder's image, unless you brought your own.
if [[ $IMAGE ]]; then
  az acr build forwarder --subscription "$SUBSCRIPTION" --resource-group "$GROUP" \
    --registry "${name/-/}" --image "$IMAGE" --platform "$PLATFORM"
fi

# 5. The CRDs and the chart. Argo CD or Flux can do this instead, from the same folder and two files.
for crd in chart/crds/*.yaml; do
  if [[ -f $crd ]]; then kubectl apply --server-side --force-conflicts --field-manager joiner --filename "$crd"; fi
done
install_chart() {
  helm upgrade joiner chart --install --namespace "$NAMESPACE" --create-namespace --skip-crds \
    --values values.json --values generated-values.json "$@"
}
# A forwarder keeps its image until step 8, since the old functions may not read what a new one sends.
running=$(kubectl get deployment/joiner-forwarder --namespace "$NAMESPACE" --ignore-not-found \
  --output 'jsonpath={.spec.template.spec.containers[0].image}')
if [[ $running ]]; then
  printf '{ "image": { "reference": "%s" } }\n' "$running" >running-values.json
  install_chart --values running-values.json
else
  install_chart
fi

# 6. On a cluster without Entra, the functions' token. It goes through a file, so that it is in no command line.
if [[ $TOKEN ]]; then
  secret=secret/joiner-functions-token-$TOKEN
  file=$(mktemp)
  trap 'rm -f "$file"' EXIT
  kubectl wait "$secret" --namespace "$NAMESPACE" --for 'jsonpath={.data.token}' --timeout 2m
  kubectl get "$secret" --namespace "$NAMESPACE" --output 'jsonpath={.data.token}' | base64 --decode >"$file"
  patiently az keyvault secret set --subscription "$SUBSCRIPTION" --vault-name "$name" --name cluster-token \
    --file "$file" --output none
fi

# 7. The functions.
patiently az functionapp deployment source config-zip --subscription "$SUBSCRIPTION" --resource-group "$GROUP" \
  --name "$name" --src functions.zip --build-remote false

# 8. After an upgrade, the new forwarder.
if [[ $running ]]; then install_chart; fi

echo 'Joiner is installed. Check it with joiner doctor.'
