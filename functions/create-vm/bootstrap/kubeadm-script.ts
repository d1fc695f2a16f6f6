export const JOIN_DIRECTORY = '/etc/joiner';
export const CONTAINERD_CONFIG = '/etc/containerd/config.toml';
/**
 * Takes a stock Debian, Ubuntu, Azure Linux or Enterprise Linux image to a joined node, and installs only what the
 * image lacks. It is the same for every launch: what varies is in its arguments and in the two files beside it.
 */
export const JOIN_SCRIPT = String.raw`#!/bin/bash
# usage: join.sh KUBERNETES_VERSION [keep-swap] [keep-containerd-config]
set -euo pipefail
version=$1
options=" $* "
repository="https://pkgs.k8s.io/core:/stable:/v$(cut -d. -f1,2 <<<"$version")"
export DEBIAN_FRONTEND=noninteractive

has() { command -v "$1" >/dev/null; }

retry() {
  local pause
  for pause in 5 10 20 40 60; do
    if "$@"; then return; fi
    sleep "$pause"
  done
  "$@"
}

has_kubernetes() {
  has kubelet && has kubeadm &&
    [ "$(kubelet --version)" = "Kubernetes v$version" ] && [ "$(kubeadm version -o short)" = "v$version" ]
}

apt_get() { retry apt-get -y -o DPkg::Lock::Timeout=120 -o Dpkg::Options::=--force-confold "$@"; }

install_with_apt() {
  apt_get update
  apt_get install ca-certificates curl conntrack iptables
  has containerd || apt_get install containerd
  if has_kubernetes; then return; fi
  mkdir -p /etc/apt/keyrings /etc/apt/sources.list.d
  retry curl -fsSL -o /etc/apt/keyrings/kubernetes.asc "$repository/deb/Release.key"
  echo "deb [signed-by=/etc/apt/keyrings/kubernetes.asc] $repository/deb/ /" >/etc/apt/sources.list.d/kubernetes.list
  apt_get update
  apt_get install --allow-downgrades --allow-change-held-packages "kubelet=$version-*" "kubeadm=$version-*"
  apt-mark hold kubelet kubeadm
}

install_with_rpm() {
  has containerd || retry "$1" install -y containerd
  if has_kubernetes; then return; fi
  mkdir -p /etc/yum.repos.d
  printf '%s\n' '[kubernetes]' 'name=Kubernetes' "baseurl=$repository/rpm/" 'enabled=0' 'gpgcheck=1' \
    "gpgkey=$repository/rpm/repodata/repomd.xml.key" >/etc/yum.repos.d/kubernetes.repo
  retry "$1" install -y --enablerepo=kubernetes conntrack-tools iptables "kubelet-$version" "kubeadm-$version"
}

install_packages() {
  if has containerd && has_kubernetes; then return; fi
  if has apt-get; then install_with_apt
  elif has dnf; then install_with_rpm dnf
  elif has tdnf; then install_with_rpm tdnf
  else
    echo "join.sh: this image needs containerd, and kubelet and kubeadm $version: it has no apt-get, dnf or tdnf" >&2
    exit 1
  fi
}

prepare_kernel() {
  mkdir -p /etc/modules-load.d /etc/sysctl.d
  printf '%s\n' overlay br_netfilter >/etc/modules-load.d/kubernetes.conf
  modprobe -a overlay br_netfilter
  printf '%s=1\n' net.ipv4.ip_forward net.bridge.bridge-nf-call-iptables net.bridge.bridge-nf-call-ip6tables \
    >/etc/sysctl.d/99-kubernetes.conf
  sysctl -q -p /etc/sysctl.d/99-kubernetes.conf
  if [[ $options == *" keep-swap "* ]]; then return; fi
  swapoff -a
  if [ -f /etc/fstab ]; then sed -i -E '/^[^#].*\sswap\s/ s/^/#/' /etc/fstab; fi
}

# A stock firewall drops the kubelet's port and the pods' traffic. One that was set up for Kubernetes stays.
open_firewall() {
  local rules chain
  if has firewall-cmd && rules=$(firewall-cmd --list-all-zones); then
    grep -qE '10250|kube|sources: [^ ]' <<<"$rules" || systemctl disable --now firewalld
  fi
  if grep -qsE '^ID="?(azurelinux|mariner)' /etc/os-release && has iptables; then
    rules=$(iptables -S; cat /etc/systemd/scripts/ip4save 2>/dev/null || true)
    if grep -q 10250 <<<"$rules"; then return; fi
    systemctl mask --now iptables
    for chain in INPUT FORWARD OUTPUT; do iptables -P "$chain" ACCEPT; done
  fi
}

# kubeadm gives the kubelet the systemd cgroup driver, and containerd's default is the other one.
# Debian's containerd looks for CNI plugins where no CNI installs them.
start_containerd() {
  if [[ $options != *" keep-containerd-config "* ]] && ! grep -qsE 'SystemdCgroup *= *true' ${CONTAINERD_CONFIG}; then
    mkdir -p /etc/containerd
    cat >${CONTAINERD_CONFIG} <<'TOML'
version = 2
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/opt/cni/bin"
conf_dir = "/etc/cni/net.d"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
SystemdCgroup = true
TOML
  fi
  systemctl enable containerd kubelet
  systemctl restart containerd
}

# A failed join leaves files that the next one's preflight checks refuse.
join_cluster() {
  kubeadm join --config ${JOIN_DIRECTORY}/join.json && return
  kubeadm reset --force
  return 1
}

if [ -f /etc/kubernetes/kubelet.conf ]; then exit 0; fi
install_packages
prepare_kernel
open_firewall
start_containerd
retry join_cluster
rm -f ${JOIN_DIRECTORY}/join.json ${JOIN_DIRECTORY}/cluster.json
`;
