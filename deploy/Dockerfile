# From the repository's root: docker build -f deploy/Dockerfile -t nomad-watchdog:local .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin nomad-watchdog && mkdir /state

FROM debian:bookworm-slim
COPY --from=build /source/target/release/nomad-watchdog /usr/local/bin/
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /state /var/lib/nomad-watchdog
USER 65532:65532
# Nomad mounts a task's secrets at /secrets, so "secrets/NAME" means the same under every driver.
WORKDIR /
# Beyond loopback, the API and the page need NOMAD_WATCHDOG_API_TOKEN or NOMAD_WATCHDOG_READ_TOKEN.
ENV NOMAD_WATCHDOG_LISTEN=0.0.0.0:9646 STATE_DIRECTORY=/var/lib/nomad-watchdog
EXPOSE 9646
ENTRYPOINT ["nomad-watchdog"]
CMD ["run"]
