# The targets are cpu, the default, and gpu. See docs/deployment.md.
ARG BASE_IMAGE=debian:bookworm-slim
ARG GPU_BUILD_IMAGE=nvidia/cuda:13.0.2-cudnn-devel-ubuntu24.04
ARG GPU_BASE_IMAGE=nvidia/cuda:13.0.2-cudnn-runtime-ubuntu24.04

FROM ${GPU_BUILD_IMAGE} AS build-gpu
RUN apt-get update -o Acquire::Languages=none && \
    apt-get install -y --no-install-recommends ca-certificates curl
ARG OPSERVE_BUILD_CACHE=/var/cache/opserve-build
ARG CI
ARG LANG
COPY . /src
RUN --mount=type=cache,target=/var/cache/opserve-build \
    /src/scripts/package --gpu --tree /opt/opserve && rm -r /src/build && \
    cp /etc/ssl/certs/ca-certificates.crt /opt/opserve

FROM ${BASE_IMAGE} AS build-cpu
RUN apt-get update -o Acquire::Languages=none && \
    apt-get install -y --no-install-recommends ca-certificates curl
# Holds the environment of environment.yml, and ccache.
ARG OPSERVE_BUILD_CACHE=/var/cache/opserve-build
# With CI=true, warnings are errors. Both are among what ccache tells builds apart by.
ARG CI
ARG LANG
COPY . /src
RUN --mount=type=cache,target=/var/cache/opserve-build \
    /src/scripts/package --tree /opt/opserve && rm -r /src/build && \
    cp /etc/ssl/certs/ca-certificates.crt /opt/opserve

# The two stages below differ only in their first two lines, which a test holds them to.
FROM ${GPU_BASE_IMAGE} AS gpu
COPY --from=build-gpu /opt/opserve /opt/opserve
RUN useradd --uid 10001 --user-group --home-dir /nonexistent --shell /usr/sbin/nologin opserve && \
    install -d -o opserve -g root -m 775 /var/cache/opserve
ENV PATH=/opt/opserve/bin:$PATH \
    SSL_CERT_FILE=/opt/opserve/ca-certificates.crt \
    SQLITE_TMPDIR=/var/cache/opserve \
    OPSERVE_CACHE_DIR=/var/cache/opserve \
    OPSERVE_HTTP_LISTEN=0.0.0.0:8000 \
    OPSERVE_LISTEN=0.0.0.0:8001 \
    OPSERVE_METRICS_LISTEN=0.0.0.0:8002 \
    OPSERVE_HEALTH_LISTEN=0.0.0.0:8003
USER 10001:10001
VOLUME /var/cache/opserve
EXPOSE 8000 8001 8002 8003
HEALTHCHECK --interval=10s --timeout=5s --start-period=10m \
    CMD env -i /opt/opserve/bin/opserve --server "$OPSERVE_HEALTH_LISTEN" health
ENTRYPOINT ["opserve-server"]

FROM ${BASE_IMAGE} AS cpu
COPY --from=build-cpu /opt/opserve /opt/opserve
RUN useradd --uid 10001 --user-group --home-dir /nonexistent --shell /usr/sbin/nologin opserve && \
    install -d -o opserve -g root -m 775 /var/cache/opserve
ENV PATH=/opt/opserve/bin:$PATH \
    SSL_CERT_FILE=/opt/opserve/ca-certificates.crt \
    SQLITE_TMPDIR=/var/cache/opserve \
    OPSERVE_CACHE_DIR=/var/cache/opserve \
    OPSERVE_HTTP_LISTEN=0.0.0.0:8000 \
    OPSERVE_LISTEN=0.0.0.0:8001 \
    OPSERVE_METRICS_LISTEN=0.0.0.0:8002 \
    OPSERVE_HEALTH_LISTEN=0.0.0.0:8003
USER 10001:10001
VOLUME /var/cache/opserve
EXPOSE 8000 8001 8002 8003
HEALTHCHECK --interval=10s --timeout=5s --start-period=10m \
    CMD env -i /opt/opserve/bin/opserve --server "$OPSERVE_HEALTH_LISTEN" health
ENTRYPOINT ["opserve-server"]
