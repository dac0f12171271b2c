# shellcheck shell=bash
# shellcheck disable=SC2154 # lib.sh sets repo and state.
# Builds container images with buildah, with no registry to pull from. Needs lib.sh.

build_cache=${CARGO_TARGET_DIR:-$repo/target}/e2e

# build_images: leaves pause.tar and k3k-gate.tar in $state. With E2E_BINARY set, that program is
# packed in place of a build of the Dockerfile.
build_images() {
  need buildah cargo cc runc
  box_up build
  pack_program "$(command -v sleep)" pause infinity
  if [[ ${E2E_BINARY:-} ]]; then
    say "packing $E2E_BINARY; the Dockerfile is not tested"
    pack_program "$E2E_BINARY" k3k-gate
  else
    build_dockerfile
  fi
  local name
  for name in pause k3k-gate; do
    builder push --quiet "localhost/$name:e2e" "docker-archive:$state/$name.tar:localhost/$name:e2e"
  done
  box_down build
}

builder() { in_box build buildah "$@"; }

# pack_program FILE NAME [ARGUMENT]: an image of the program and its shared libraries, if any.
pack_program() {
  local root=$state/build/tmp/$2
  mkdir "$root"
  cp "$1" "$root/$2"
  { ldd "$1" | grep -o '/[^ ]*' || true; } |
    xargs --no-run-if-empty cp --dereference --parents --target-directory "$root"
  commit_folder "$root" "$2" --user 65532:65532 --entrypoint "[\"/$2\"${3:+, \"$3\"}]"
}

# commit_folder FOLDER NAME BUILDAH_CONFIG_FLAG...
commit_folder() {
  local folder=$1 name=$2 container
  shift 2
  container=$(builder from scratch)
  builder add --quiet "$container" "$folder" / >/dev/null
  builder config "$@" "$container"
  builder commit --quiet --rm "$container" "localhost/$name:e2e" >/dev/null
}

# In place of the rust image, the builder is a shell of an image with this machine's compilers
# mounted into it. A box has no network, so the crates are vendored and mounted too.
build_dockerfile() {
  local root=$state/build/tmp/builder folder mounts=()
  mkdir -p "$root"/{tmp,usr/local/cargo} "$build_cache/buildah"
  for folder in bin lib lib64; do ln -s "usr/$folder" "$root/$folder"; done
  cargo vendor --locked --versioned-dirs --respect-source-config \
    --manifest-path "$repo/Cargo.toml" "$build_cache/crates" &>"$state/build/vendor.log"
  printf '%s\n' 'source.crates-io.replace-with = "vendored"' 'source.vendored.directory = "/crates"' \
    >"$root/usr/local/cargo/config.toml"
  commit_folder "$root" builder --env PATH=/rust/bin:/usr/bin --env CARGO_HOME=/usr/local/cargo

  for folder in /etc/alternatives /usr/{bin,include,lib,lib64,libexec}; do
    [[ ! -d $folder ]] || mounts+=(--volume "$folder:$folder:ro")
  done
  mounts+=(--volume "$(rustc --print sysroot):/rust:ro" --volume "$build_cache/crates:/crates:ro")

  say "building the Dockerfile; the first build takes several minutes"
  # buildah keeps its cache mounts below TMPDIR, so they outlast the box.
  TMPDIR=$build_cache/buildah builder build --pull-never --network host "${mounts[@]}" \
    --build-arg BUILDER_IMAGE=localhost/builder:e2e --tag localhost/k3k-gate:e2e "$repo" \
    &>"$state/build/dockerfile.log"
  check_image
}

check_image() {
  local root bytes files
  root=$(builder mount "$(builder from --pull-never localhost/k3k-gate:e2e)")
  files=$(in_box build find "$root" -type f -printf '%P\n' | LC_ALL=C sort | xargs)
  [[ $files == "LICENSE k3k-gate" ]] || die "the image holds $files"
  bytes=$(in_box build du --summarize --bytes "$root" | cut -f1)
  say "the image holds $bytes bytes"
  ((bytes < 20000000)) || die "the image must stay under 20 MB"
}
