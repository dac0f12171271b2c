ARG BUILDER_IMAGE=rust:1.95-bookworm

FROM ${BUILDER_IMAGE} AS build
WORKDIR /src
COPY . .
# Naming the target keeps static linking away from build scripts and macros, which cannot have it.
# The touch stops cargo from taking a cached build of another checkout for a current one.
RUN --mount=type=cache,id=k3k-gate-crates,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,id=k3k-gate-target,target=/src/target,sharing=locked \
    target="$(rustc --print host-tuple)" \
    && touch src/lib.rs src/main.rs \
    && RUSTFLAGS='-C target-feature=+crt-static -C link-arg=-Wl,-z,pack-relative-relocs' \
       cargo build --release --locked --target "$target" \
    && cp "target/$target/release/k3k-gate" /k3k-gate

FROM scratch
LABEL org.opencontainers.image.title=k3k-gate \
      org.opencontainers.image.description="Admission webhook and reconciler for k3k Clusters" \
      org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /k3k-gate /src/LICENSE /
USER 65532:65532
EXPOSE 8080 9443
ENTRYPOINT ["/k3k-gate"]
CMD ["serve"]
