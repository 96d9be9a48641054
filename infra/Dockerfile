# The one image, for the forwarder and for Cloud Run. From the repository's root, after infra/package:
#   docker build --file infra/Dockerfile --tag REPOSITORY:VERSION .

# buildah needs this declared. With no value here, BuildKit before 0.17 would blank it.
ARG TARGETARCH=${TARGETARCH}
# glibc and root certificates, and no shell.
ARG BASE=gcr.io/distroless/cc-debian13:nonroot

FROM scratch AS amd64
COPY dist/x86_64/watchpost dist/x86_64/watchpost-forward /

FROM scratch AS arm64
COPY dist/arm64/watchpost dist/arm64/watchpost-forward /

FROM ${TARGETARCH} AS built

FROM ${BASE}
COPY --from=built --chmod=755 /watchpost /watchpost-forward /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/watchpost"]
CMD ["--help"]
