# From the repository's root: docker build -f deploy/Dockerfile -t nomad-watchdog:local .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN scripts/release --no-image --out /release \
    && mkdir -p /files/empty && tar -xzf /release/*.tar.gz -C /files

# scripts/release builds this stage alone. The binary has its own CA roots and time zones.
FROM scratch
COPY --from=build /files/nomad-watchdog /usr/local/bin/
COPY --from=build /files/LICENSE /usr/share/doc/nomad-watchdog/
COPY --from=build --chown=65532:65532 /files/empty /var/lib/nomad-watchdog
# For SQLite's temporary files.
COPY --from=build --chown=65532:65532 /files/empty /tmp
USER 65532:65532
# Nomad mounts a task's secrets at /secrets, so "secrets/NAME" means the same under every driver.
WORKDIR /
# Beyond loopback, the API and the page need NOMAD_WATCHDOG_API_TOKEN or NOMAD_WATCHDOG_READ_TOKEN.
ENV NOMAD_WATCHDOG_LISTEN=0.0.0.0:9646 STATE_DIRECTORY=/var/lib/nomad-watchdog
EXPOSE 9646
ENTRYPOINT ["nomad-watchdog"]
CMD ["run"]
