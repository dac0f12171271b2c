# shellcheck shell=bash
# shellcheck disable=SC2154 # lib.sh sets state.
# Steady admissions through the API server of the box "node". Needs lib.sh.

# admit COUNT: dry-run creates of a Cluster, at 25 a second, printing each reply or error on a line.
admit() {
  local folder=$state/node
  in_box node curl --silent --show-error --max-time 30 --rate 25/s \
    --cacert "$folder/ca.crt" --cert "$folder/admin.crt" --key "$folder/admin.key" \
    --json '{"apiVersion": "k3k.io/v1beta1", "kind": "Cluster", "metadata": {"name": "probe"}}' \
    "https://127.0.0.1:6443/apis/k3k.io/v1beta1/namespaces/team/clusters?dryRun=All&pretty=false&n=[1-$1]" 2>&1
}

# Mutation fails open, so a reply without its annotation is a lost admission too.
admitted='^{"apiVersion":"k3k.io/v1beta1".*"k3k-gate.io/config-hash"'

all_are_admitted() { (($(admit "$1" | tee /dev/stderr | grep -c "$admitted") == $1)); }

# under_traffic TITLE COMMAND...: fails if any admission does, from before the command until after it.
under_traffic() {
  local title=$1 replies=$state/replies client clients=() total failed
  shift
  rm -rf "$replies"
  mkdir "$replies"
  for client in 1 2 3; do
    keep_admitting "$replies" >"$replies/$client.txt" &
    clients+=($!)
  done
  more_replies "$replies"
  "$@"
  more_replies "$replies"
  touch "$replies/stop"
  wait "${clients[@]}"

  total=$(count_replies "$replies")
  failed=$(cat "$replies"/*.txt | grep -cv "$admitted" || true)
  say "$title: $failed of $total admissions failed"
  if ((failed > 0)); then
    grep -hv -m 5 "$admitted" "$replies"/*.txt | cut -c -500 >&2
    die "admissions were lost"
  fi
}

# Stops by itself when the box goes, or after about ten minutes.
keep_admitting() {
  for _ in {1..600}; do
    if [[ -e $1/stop ]] || ! box_pid node &>/dev/null; then return 0; fi
    admit 25 || true
  done
  return 1
}

count_replies() { cat "$1"/*.txt 2>/dev/null | wc -l; }
has_replies() { (($(count_replies "$1") >= $2)); }
more_replies() { retry 60 has_replies "$1" $(($(count_replies "$1") + 100)); }
