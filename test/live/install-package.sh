#!/usr/bin/env bash
# Installs the last commit as a user would, from a clone and from a git URL, and runs it. It needs the npm registry
# and some minutes, so npm test does not run it.
set -euo pipefail

repository=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The README's line, with a prefix of its own.
try() {
  local prefix=$work/$1
  mkdir "$prefix"
  cd "$prefix"
  npm install --global --prefix "$prefix" --no-audit --no-fund --prefer-offline "$(npm pack --silent "$2")"
  bin/joiner local -f lib/node_modules/azure-joiner/examples/quickstart -o json >local.json
  grep -q '"pending": 0' local.json
  bin/joiner deploy --dry-run --cluster shop --cluster-resource-group shop \
    --max-vcpus 400 --max-hourly-cost 25 >deploy.txt
  grep -q '^az functionapp deployment source config-zip' deploy.txt
  echo "The package works when installed from $1."
}

git clone --quiet "$repository" "$work/source"
(cd "$work/source" && npm ci --no-audit --no-fund --prefer-offline && npm start)
try clone "$work/source"
try git "git+file://$repository"
