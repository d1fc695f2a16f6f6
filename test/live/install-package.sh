#!/usr/bin/env bash
# Installs the last commit as a user would, from a git URL and from npm pack, and runs it. It needs the npm registry
# and some minutes, so npm test does not run it.
set -euo pipefail

repository=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

try() {
  mkdir "$work/$1"
  cd "$work/$1"
  echo '{}' >package.json
  npm install --no-audit --no-fund --prefer-offline "$2"
  node_modules/.bin/joiner local -f node_modules/azure-joiner/examples/quickstart -o json >local.json
  grep -q '"pending": 0' local.json
  node_modules/.bin/joiner deploy --dry-run --cluster shop --cluster-resource-group shop \
    --max-vcpus 400 --max-hourly-cost 25 >deploy.txt
  grep -q '^az functionapp deployment source config-zip' deploy.txt
  echo "The package works when installed from $1."
}

try git "git+file://$repository"

git clone --quiet "$repository" "$work/clone"
ln -s "$repository/node_modules" "$work/clone/node_modules"
(cd "$work/clone" && npm pack --silent --pack-destination "$work")
try pack "$work"/azure-joiner-*.tgz
