#!/usr/bin/env bash
# A throwaway Kubernetes control plane for tests, on 127.0.0.1 only.
#
#   control-plane.sh up DIR     start it in a new or empty DIR; prints the admin kubeconfig's path
#   control-plane.sh down DIR   stop what `up DIR` started; DIR and its logs stay
#   control-plane.sh hold DIR   `up`, then `down` and remove DIR once stdin closes, as it does when the caller dies
#
# Needs on PATH: etcd kube-apiserver kube-scheduler kube-controller-manager openssl curl node
# Optional: CP_QPS (default 1000), CP_SCHEDULER_QPS (default CP_QPS), CP_TIMEOUT (seconds for each wait,
# default 90), and CP_APISERVER_ARGS, CP_SCHEDULER_ARGS, CP_CONTROLLER_ARGS (extra flags, split on spaces).
# etcd takes no credentials, so any local user can reach it: keep real secrets out.
set -euo pipefail
# The servers share a few cores with the tests, so they trade memory for less time collecting garbage.
export GOGC=${GOGC:-400}

die() { echo "control-plane: $*" >&2; exit 1; }

# A recorded pid counts only while its command line names DIR, so a reused pid is left alone.
alive() {
  [[ -f $dir/$1.pid ]] && [[ $(ps -ww -o args= -p "$(<"$dir/$1.pid")" 2>/dev/null) == *"$dir/"* ]]
}

down() {
  local name i
  # Bash reports each killed job on stderr, whose reader may be dead. That must not end the clean-up.
  trap '' PIPE INT TERM HUP
  # etcd goes last: without it the apiserver is slow to exit.
  for name in kube-controller-manager kube-scheduler kube-apiserver etcd; do
    if alive "$name"; then
      kill "-$stop_signal" "$(<"$dir/$name.pid")" 2>/dev/null || true
      for ((i = 0; i < 50; i++)); do alive "$name" || break; sleep 0.1; done
      if alive "$name"; then kill -KILL "$(<"$dir/$name.pid")" 2>/dev/null || true; fi
    fi
    rm -f "$dir/$name.pid"
  done
}

start() {
  nohup "$@" >"$dir/$1.log" 2>&1 </dev/null &
  echo $! >"$dir/$1.pid"
}

await() { # await PROCESS COMMAND...
  local name=$1 deadline=$((SECONDS + ${CP_TIMEOUT:-90}))
  shift
  until "$@" >/dev/null 2>&1; do
    sleep 0.1
    if ! alive "$name" || ((SECONDS > deadline)); then
      tail -n 15 "$dir/$name.log" >&2
      die "$name did not become ready; see $dir/$name.log"
    fi
  done
}

get() { curl -q -fsS --noproxy '*' --max-time 2 --cacert "$dir/ca.crt" "$@"; }
api() { get --cert "$dir/admin.crt" --key "$dir/admin.key" "$server$1"; }
key() { openssl ecparam -name prime256v1 -genkey -noout -out "$dir/$1.key"; }

cert() { # cert NAME SUBJECT EXTENSIONS
  key "$1"
  printf '%b\n' "$3" >"$dir/$1.ext"
  openssl req -new -key "$dir/$1.key" -subj "$2" -out "$dir/$1.csr"
  openssl x509 -req -in "$dir/$1.csr" -CA "$dir/ca.crt" -CAkey "$dir/ca.key" -days 30 \
    -set_serial "0x$(openssl rand -hex 8)" -extfile "$dir/$1.ext" -out "$dir/$1.crt" 2>>"$dir/openssl.log"
}

b64() { openssl base64 -A -in "$dir/$1"; }

launch() {
  local tool ports etcd_port peer_port api_port scheduler_port qps=${CP_QPS:-1000}
  for tool in etcd kube-apiserver kube-scheduler kube-controller-manager openssl curl node; do
    command -v "$tool" >/dev/null || die "$tool is not on PATH. The servers are in conda-forge's etcd and kubernetes-server"
  done
  [[ -z $(ls -A "$dir") ]] || die "$dir is not empty"
  trap down EXIT # a failed start leaves nothing running
  trap 'exit 1' INT TERM HUP

  key ca
  key sa
  openssl req -x509 -new -key "$dir/ca.key" -subj /CN=test-ca -days 30 -out "$dir/ca.crt"
  cert server /CN=kube-apiserver 'extendedKeyUsage=serverAuth\nsubjectAltName=IP:127.0.0.1'
  cert admin /O=system:masters/CN=admin 'extendedKeyUsage=clientAuth'

  ports=$(node -e '
    const listen = () => new Promise((done) => {
      const s = require("net").createServer().listen(0, "127.0.0.1", () => done(s));
    });
    Promise.all([1, 2, 3, 4].map(listen)).then((all) => {
      console.log(all.map((s) => s.address().port).join(" "));
      all.forEach((s) => s.close());
    });')
  read -r etcd_port peer_port api_port scheduler_port <<<"$ports"
  local etcd_url=http://127.0.0.1:$etcd_port peer_url=http://127.0.0.1:$peer_port
  server=https://127.0.0.1:$api_port

  cat >"$dir/kubeconfig" <<KUBECONFIG
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin}}]
clusters: [{name: test, cluster: {server: "$server", certificate-authority-data: "$(b64 ca.crt)"}}]
users: [{name: admin, user: {client-certificate-data: "$(b64 admin.crt)", client-key-data: "$(b64 admin.key)"}}]
KUBECONFIG

  # With etcd 3.4.16 or 3.4.23 the apiserver cannot ask for watch progress, and a watch with no
  # resourceVersion on a quiet resource fails with 504 unless etcd reports progress unasked.
  local progress=--watch-progress-notify-interval
  if [[ $(etcd --help 2>&1) != *" $progress"* ]]; then progress=--experimental-${progress#--}; fi
  start etcd "$progress=1s" --data-dir="$dir/etcd" \
    --listen-client-urls="$etcd_url" --advertise-client-urls="$etcd_url" \
    --listen-peer-urls="$peer_url" --initial-advertise-peer-urls="$peer_url" \
    --initial-cluster="default=$peer_url" --unsafe-no-fsync
  await etcd get "$etcd_url/health"

  # A loopback advertise address needs the endpoint reconciler off.
  start kube-apiserver --etcd-servers="$etcd_url" \
    --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port="$api_port" \
    --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/16 \
    --tls-cert-file="$dir/server.crt" --tls-private-key-file="$dir/server.key" \
    --client-ca-file="$dir/ca.crt" --service-account-issuer="$server" \
    --service-account-key-file="$dir/sa.key" --service-account-signing-key-file="$dir/sa.key" \
    --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction \
    --enable-bootstrap-token-auth --allow-privileged ${CP_APISERVER_ARGS:-}
  await kube-apiserver api /readyz

  local client=(--kubeconfig="$dir/kubeconfig" --leader-elect=false --bind-address=127.0.0.1)
  local scheduler_qps=${CP_SCHEDULER_QPS:-$qps}
  start kube-scheduler "${client[@]}" --secure-port="$scheduler_port" \
    --kube-api-qps="$scheduler_qps" --kube-api-burst="$((scheduler_qps * 2))" \
    --tls-cert-file="$dir/server.crt" --tls-private-key-file="$dir/server.key" ${CP_SCHEDULER_ARGS:-}
  # The flex-volume directory defaults to a system path, outside DIR.
  start kube-controller-manager "${client[@]}" --secure-port=0 \
    --kube-api-qps="$qps" --kube-api-burst="$((qps * 2))" \
    --controllers='*,bootstrap-signer-controller,token-cleaner-controller' \
    --root-ca-file="$dir/ca.crt" --service-account-private-key-file="$dir/sa.key" \
    --cluster-signing-cert-file="$dir/ca.crt" --cluster-signing-key-file="$dir/ca.key" \
    --flex-volume-plugin-dir="$dir/flex" ${CP_CONTROLLER_ARGS:-}
  await kube-scheduler get "https://127.0.0.1:$scheduler_port/readyz"
  # Pods are refused until their namespace has its default service account.
  await kube-controller-manager api /api/v1/namespaces/default/serviceaccounts/default

  trap - EXIT
}

hold() {
  stop_signal=KILL # nothing in DIR is kept, so a clean shutdown would only cost time
  launch
  trap 'down; rm -rf -- "$dir"' EXIT
  trap 'exit 1' PIPE
  echo "$dir/kubeconfig"
  while read -r; do :; done
}

up() {
  launch
  echo "$dir/kubeconfig"
}

[[ $# -eq 2 && $1 =~ ^(up|down|hold)$ ]] || die "usage: control-plane.sh up|down|hold DIR"
stop_signal=TERM
umask 077
if [[ $1 != down ]]; then mkdir -p -- "$2"; elif [[ ! -d $2 ]]; then exit 0; fi
dir=$(CDPATH='' cd -- "$2" && pwd -P)
"$1"
