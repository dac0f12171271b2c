# shellcheck shell=bash
# shellcheck disable=SC2154 # lib.sh sets repo and state.
# A cluster of one real node, in the box "node". Needs lib.sh, and the images of images.sh.

node_up() {
  local folder=$state/node address=10.200.0.1 services=10.96.0.0/24 pods=10.244.0.0/24 image
  need conntrack containerd ctr curl runc /usr/lib/cni/bridge
  "$repo/scripts/tools" kube-scheduler kubelet
  box_up node

  # An empty bridge carries the node's address, since not every kernel has dummy links. With no
  # default route, ClusterIPs need one of their own.
  in_box node ip -batch - <<END
link add node0 type bridge
address add $address/24 dev node0
link set node0 up
route add $services dev node0
END
  in_box node sysctl -qw net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1

  mkdir "$folder/cni"
  cat >"$folder/cni/pods.conflist" <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "$pods", "routes": [{"dst": "$services"}, {"dst": "$address/32"}]}
}]}
END
  cat >"$folder/containerd.toml" <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:e2e"
  # Root in a container may lack CAP_SYS_RESOURCE.
  restrict_oom_score_adj = true
  cni = { bin_dir = "/usr/lib/cni", conf_dir = "$folder/cni" }
END
  cat >"$folder/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
volumePluginDir: /var/lib/kubelet/volumeplugins
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
authentication: {x509: {clientCAFile: $folder/ca.crt}}
END

  daemon node containerd --config "$folder/containerd.toml"
  control_plane node "$services" "IP:10.96.0.1,IP:$address" --advertise-address "$address" \
    --enable-admission-plugins OwnerReferencesPermissionEnforcement
  retry 60 in_box node ctr version
  for image in "$state"/*.tar; do in_box node ctr --namespace k8s.io images import "$image" >/dev/null; done
  daemon node kube-scheduler --kubeconfig "$folder/kubeconfig" --leader-elect=false --secure-port 0
  daemon node kubelet --config "$folder/kubelet.yaml" --kubeconfig "$folder/kubeconfig" --node-ip "$address"
  retry 120 kube node wait --for condition=Ready node/node --timeout 5s
  kube_proxy node "$folder/kubeconfig" "$address" --cluster-cidr "$pods"
  retry 120 in_box node curl --fail --max-time 2 --cacert "$folder/ca.crt" https://10.96.0.1/readyz
}
