# From the project's root: docker build -f deploy/Dockerfile -t kfresh .
FROM rust:1.95-trixie AS build
WORKDIR /kfresh
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/kfresh/target \
    cargo build --release --locked && install --strip target/release/kfresh /usr/local/bin/kfresh

# OpenSSL and librdkafka are linked in; this base adds the C runtime and CA certificates, and has no shell.
FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /usr/local/bin/kfresh /usr/local/bin/kfresh
COPY LICENSE /usr/share/doc/kfresh/LICENSE
USER 65532:65532
ENV KFRESH_LISTEN="[::]:9408"
EXPOSE 9408
ENTRYPOINT ["/usr/local/bin/kfresh"]
CMD ["run"]
