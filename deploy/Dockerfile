# gyred and gyre on Debian 12. Build it from the repository's root:
#   docker build -f deploy/Dockerfile -t gyre .
ARG BASE=debian:12-slim

FROM ${BASE} AS build
# A folder of the context that holds both programs already. Without it, they are compiled here.
ARG PREBUILT=
WORKDIR /src
COPY scripts/install-deps scripts/
RUN [ -n "$PREBUILT" ] || scripts/install-deps build
COPY . .
RUN [ -n "$PREBUILT" ] || { cmake --preset release && cmake --build --preset release; }
RUN cd "${PREBUILT:-build/release/bin}" && install -D -t /out gyred gyre

FROM ${BASE}
COPY scripts/install-deps /tmp/
RUN /tmp/install-deps run \
 && apt-get clean && rm -rf /tmp/install-deps /var/lib/apt/lists/* \
 && useradd --uid 7400 --user-group --home-dir /var/lib/gyre --shell /usr/sbin/nologin gyre \
 && install -d -o gyre -g gyre -m 700 /var/lib/gyre
COPY --from=build /out/ /usr/local/bin/

USER 7400:7400
ENV GYRE_DATA_DIR=/var/lib/gyre
VOLUME /var/lib/gyre
# gRPC, the Redis protocol, the same for cluster-aware clients, and HTTP.
EXPOSE 7400 7500 7600 7700

# /healthz rather than /readyz: nothing is wrong with a node that waits to be joined.
HEALTHCHECK --interval=5s --timeout=3s --start-period=30s CMD ["bash", "-c", \
  "exec 3<>/dev/tcp/127.0.0.1/7700 && printf 'GET /healthz HTTP/1.0\\r\\n\\r\\n' >&3 && head -n 1 <&3 | grep ' 200 '"]
CMD ["gyred"]
