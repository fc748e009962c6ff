# Builds any Marchland game. The runtime image's glibc must be at least as new as the builder's.
ARG BUILD_IMAGE=rust:1.95-slim-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
# The game's directory within the build context, and the name of its program.
ARG CRATE=.
ARG BIN=marchland
WORKDIR /source
COPY . .
# Cargo goes by file times, and a checkout's may be older than what the cache holds. So it builds a copy in the cache,
# in which only the files whose contents differ are replaced, and so get new times.
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/build,sharing=locked \
    mkdir -p /build/source && cd /build/source \
    && find . ! -type d -exec sh -c 'for file; do cmp -s "$file" "/source/$file" || rm "$file"; done' - {} + \
    && find . -mindepth 1 -type d -empty -delete && cp -Rn /source/. . \
    && cargo build --release --locked --manifest-path "${CRATE}/Cargo.toml" --bin "${BIN}" --target-dir /build \
    && install --strip "/build/release/${BIN}" /marchland
# A new volume takes its owner from the directory that it is mounted on.
RUN mkdir -p /empty/var/lib/marchland /empty/keys/authority /empty/keys/member /empty/keys/reader /empty/keys/store /empty/keys/postgres

FROM ${RUNTIME_IMAGE}
COPY --from=build /marchland /usr/local/bin/marchland
COPY --from=build --chown=65534:65534 /empty/var/lib/marchland /var/lib/marchland
COPY --from=build --chown=65534:65534 /empty/keys /keys
USER 65534:65534
ENTRYPOINT ["/usr/local/bin/marchland"]
