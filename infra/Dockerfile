# The one image, for the forwarder and for Cloud Run. From the repository's root:
#   docker build --file infra/Dockerfile --tag REPOSITORY:VERSION .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --locked --release --bin watchpost && cp target/release/watchpost /

# glibc and root certificates, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /watchpost /usr/local/bin/watchpost
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/watchpost"]
CMD ["--help"]
