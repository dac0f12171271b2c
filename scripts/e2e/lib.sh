# shellcheck shell=bash
# Real Kubernetes processes in "boxes", for the end-to-end scripts. Sourcing this starts a run.
#
# A box is a set of private network, mount, PID, UTS, IPC and cgroup namespaces with no route out.
# Killing its first process takes away every process, mount, link and firewall rule in it. Each run
# has a state folder of its own, with a folder of logs per box; KEEP=1 leaves the logs behind.
set -euo pipefail

e2e=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
repo=${e2e%/scripts/e2e}
export PATH=$repo/.tools/bin:$PATH:/usr/sbin:/sbin
unset HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy KUBECONFIG

say() { printf '[%3ds] %s\n' "$SECONDS" "$*"; }

die() {
  echo "error: $*" >&2
  exit 1
}

# need PROGRAM...: programs that come from the distribution.
need() {
  local program
  for program in "$@"; do
    command -v "$program" >/dev/null || die "$program is missing; scripts/e2e/install-packages installs it"
  done
}

# retry SECONDS COMMAND...: runs the command until it succeeds, showing its output only on a timeout.
retry() {
  local deadline=$((SECONDS + $1)) output
  shift
  until output=$("$@" 2>&1); do
    if ((SECONDS >= deadline)); then
      printf 'timed out: %s\n%s\n' "$*" "$output" >&2
      return 1
    fi
    sleep 0.3
  done
}

# box_up BOX
box_up() {
  local folder=$state/$1
  mkdir -p "$folder"/{lib,log,tmp,etc,etc.work}
  make_cgroups "$1"
  (
    join_cgroups "$1"
    echo "$BASHPID" >"$folder/unshare.pid"
    exec setsid unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc \
      "$e2e/box-init" "$1" "$folder"
  ) </dev/null >"$folder/init.log" 2>&1 &
  disown
  retry 30 test -e "$folder/ready"
  if has_only_cgroup_v2; then delegate_cgroup "$1"; fi
}

# box_down BOX: ends its processes, and keeps its logs.
box_down() {
  local folder=$state/$1 pid cgroup
  # A PID may have been reused, so look at what it runs.
  if pid=$(box_pid "$1" 2>/dev/null) && grep -qzxF "$folder" "/proc/$pid/cmdline"; then
    kill -KILL "$pid"
    retry 60 test ! -e "/proc/$pid"
  fi
  while read -r cgroup; do
    cgroup=${cgroup%/init}
    [[ ! -d $cgroup ]] || retry 30 find "$cgroup" -depth -type d -delete
  done <"$folder/cgroups"
  rm -rf --one-file-system "${folder:?}"/{lib,tmp,etc,etc.work,ready,cgroups}
}

box_pid() { pgrep --parent "$(<"$state/$1/unshare.pid")"; }

# in_box BOX COMMAND...
in_box() (
  local box=$1 pid
  shift
  pid=$(box_pid "$box") || die "box $box is not running"
  join_cgroups "$box"
  exec nsenter --target "$pid" --net --mount --pid --uts --ipc --cgroup --wdns="$PWD" "$@"
)

# daemon BOX COMMAND...: starts the command in the box, logging to $state/BOX/<program>.log.
daemon() {
  local box=$1
  shift
  in_box "$box" setsid --fork "$@" </dev/null >>"$state/$box/${1##*/}.log" 2>&1
}

# link_boxes BOX ADDRESS OTHER_BOX OTHER_ADDRESS: a cable on a /24. Each end is named to-<far box>.
link_boxes() {
  nsenter --target "$(box_pid "$1")" --net \
    ip link add "to-$3" type veth peer name "to-$1" netns "$(box_pid "$3")"
  in_box "$1" ip address add "$2/24" dev "to-$3"
  in_box "$3" ip address add "$4/24" dev "to-$1"
  in_box "$1" ip link set "to-$3" up
  in_box "$3" ip link set "to-$1" up
}

has_only_cgroup_v2() { [[ -e /sys/fs/cgroup/cgroup.controllers ]]; }

# With cgroup v1 a box nests below the caller, whose limits then still apply. With only v2 a cgroup
# that holds processes cannot pass controllers down, so the box goes below the root. That branch is
# for hosts such as GitHub's runners, and has not been tried.
make_cgroups() {
  local name=${state##*/}-$1 controllers path cgroup file
  while IFS=: read -r _ controllers path; do
    controllers=${controllers#name=}
    if has_only_cgroup_v2; then
      cgroup=/sys/fs/cgroup/$name
      enable_controllers /sys/fs/cgroup
    else
      cgroup=/sys/fs/cgroup/${controllers:-unified}${path%/}/$name
    fi
    mkdir -p "$cgroup"
    echo "$cgroup" >>"$state/$1/cgroups"
    if [[ $controllers == cpuset ]]; then
      for file in cpuset.cpus cpuset.mems; do cat "$cgroup/../$file" >"$cgroup/$file"; done
    fi
  done </proc/self/cgroup
}

join_cgroups() {
  local cgroup
  while read -r cgroup; do echo "$BASHPID" >"$cgroup/cgroup.procs"; done <"$state/$1/cgroups"
}

# Moves the box's processes to a leaf, so that kubelet can use controllers below the box's root.
delegate_cgroup() {
  local cgroup pids pid
  cgroup=$(<"$state/$1/cgroups")
  mkdir "$cgroup/init"
  mapfile -t pids <"$cgroup/cgroup.procs"
  # One that has exited since needs no moving.
  for pid in "${pids[@]}"; do echo "$pid" >"$cgroup/init/cgroup.procs" || true; done
  echo "$cgroup/init" >"$state/$1/cgroups"
  enable_controllers "$cgroup"
}

enable_controllers() { sed -E 's/[a-z_]+/+&/g' "$1/cgroup.controllers" >"$1/cgroup.subtree_control"; }

# api_server BOX SERVICE_CIDR SANS [FLAG...]: etcd and kube-apiserver on port 6443. SANS is as
# openssl takes it: IP:10.96.0.1,DNS:api.test. Leaves kubeconfig, ca.crt, ca.key, admin.crt and
# admin.key in $state/BOX.
api_server() {
  local box=$1 folder=$state/$1 cidr=$2 sans=$3
  shift 3
  local new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2)
  local signed=(-CA "$folder/ca.crt" -CAkey "$folder/ca.key" -addext basicConstraints=CA:FALSE)
  {
    "${new[@]}" -subj "/CN=$box-ca" -keyout "$folder/ca.key" -out "$folder/ca.crt"
    "${new[@]}" "${signed[@]}" -subj /CN=api -addext "subjectAltName=IP:127.0.0.1,$sans" \
      -keyout "$folder/api.key" -out "$folder/api.crt"
    "${new[@]}" "${signed[@]}" -subj /O=system:masters/CN=admin \
      -keyout "$folder/admin.key" -out "$folder/admin.crt"
    openssl genrsa -out "$folder/accounts.key" 2048
  } 2>"$folder/openssl.log"
  (umask 077 && kubeconfig "$box" https://127.0.0.1:6443 >"$folder/kubeconfig")

  daemon "$box" etcd --data-dir /run/etcd \
    --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
  daemon "$box" kube-apiserver --etcd-servers http://127.0.0.1:2379 \
    --service-cluster-ip-range "$cidr" --authorization-mode RBAC --client-ca-file "$folder/ca.crt" \
    --tls-cert-file "$folder/api.crt" --tls-private-key-file "$folder/api.key" \
    --service-account-key-file "$folder/accounts.key" \
    --service-account-signing-key-file "$folder/accounts.key" \
    --service-account-issuer https://kubernetes.default.svc \
    --kubelet-client-certificate "$folder/admin.crt" --kubelet-client-key "$folder/admin.key" \
    --kubelet-preferred-address-types InternalIP "$@"
  retry 180 kube "$box" get --raw /readyz
}

# control_plane BOX SERVICE_CIDR SANS [FLAG...]: api_server, plus kube-controller-manager.
control_plane() {
  local folder=$state/$1
  api_server "$@"
  daemon "$1" kube-controller-manager --kubeconfig "$folder/kubeconfig" --leader-elect=false \
    --secure-port 0 --service-account-private-key-file "$folder/accounts.key" \
    --root-ca-file "$folder/ca.crt" --flex-volume-plugin-dir /run/flex
}

# kubeconfig BOX URL: prints the admin's kubeconfig for the box's API server, all inline.
kubeconfig() {
  local folder=$state/$1
  cat <<YAML
apiVersion: v1
kind: Config
current-context: default
contexts: [{name: default, context: {cluster: default, user: default}}]
clusters:
  - name: default
    cluster:
      server: $2
      certificate-authority-data: $(base64 -w0 "$folder/ca.crt")
users:
  - name: default
    user:
      client-certificate-data: $(base64 -w0 "$folder/admin.crt")
      client-key-data: $(base64 -w0 "$folder/admin.key")
YAML
}

# kube BOX ARGUMENT...: kubectl as the admin of the box's API server.
kube() {
  local box=$1
  shift
  in_box "$box" kubectl --kubeconfig "$state/$box/kubeconfig" --cache-dir /run/kube-cache "$@"
}

# kube_proxy BOX KUBECONFIG NODE_IP [FLAG...]: the zeros keep it away from machine-wide settings.
kube_proxy() {
  local box=$1 kubeconfig=$2 address=$3
  shift 3
  daemon "$box" kube-proxy --kubeconfig "$kubeconfig" --proxy-mode "${PROXY_MODE:-iptables}" \
    --bind-address "$address" --oom-score-adj 0 --conntrack-max-per-core 0 "$@"
}

# A script may redefine this, to show more while its boxes are still up.
explain_failure() {
  local log
  for log in "$state"/*/*.log; do
    if [[ -s $log ]]; then printf -- '--- %s\n%s\n' "$log" "$(tail -n 10 "$log" | cut -c -300)"; fi
  done
}

finish() {
  local status=$? cgroups box
  set +e
  ((status == 0)) || explain_failure >&2
  for cgroups in "$state"/*/cgroups; do
    box=${cgroups%/cgroups}
    [[ ! -e $cgroups ]] || box_down "${box##*/}"
  done
  if [[ ${KEEP:-} ]]; then say "logs are in $state"; else rm -rf --one-file-system "$state"; fi
  exit "$status"
}

((EUID == 0)) || die "this needs root, to make namespaces"
need ip iptables nsenter openssl pgrep unshare
"$repo/scripts/tools" etcd kube-apiserver kube-controller-manager kube-proxy kubectl
state=$(mktemp -d -t k3k-gate-e2e.XXXXXX)
trap finish EXIT
trap 'exit 130' INT TERM
