# Three nodes, and a fourth on request: docker compose up -d n4
#
# The nodes run without TLS or credentials, so their ports are published on loopback only. Node nK
# has gRPC on 7400+K-1, the Redis protocol on 7500+K-1, its cluster port on 7600+K-1, and /healthz
# and /readyz on 7700+K-1.

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args:
      BASE: ${GYRE_BASE:-debian:12-slim}
      PREBUILT: ${GYRE_PREBUILT:-}
  # Not "always" or "unless-stopped": a decommissioned node exits with 0, and should stay down.
  restart: on-failure
  # A clean stop hands its ranges over first.
  stop_grace_period: 30s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-environment: &environment
  GYRE_LISTEN: 0.0.0.0:7400
  GYRE_SEEDS: n1:7400,n2:7400,n3:7400
  GYRE_INSECURE: "true"

# Nodes advertise names, because a container's address changes when it is made again.
services:
  n1:
    <<: *node
    hostname: n1
    environment: {<<: *environment, GYRE_ADVERTISE: "n1:7400"}
    volumes: ["n1:/var/lib/gyre"]
    ports:
      - ${GYRE_LOOPBACK:-127.0.0.1}:7400:7400
      - ${GYRE_LOOPBACK:-127.0.0.1}:7500:7500
      - ${GYRE_LOOPBACK:-127.0.0.1}:7600:7600
      - ${GYRE_LOOPBACK:-127.0.0.1}:7700:7700
  n2:
    <<: *node
    hostname: n2
    environment: {<<: *environment, GYRE_ADVERTISE: "n2:7400"}
    volumes: ["n2:/var/lib/gyre"]
    ports:
      - ${GYRE_LOOPBACK:-127.0.0.1}:7401:7400
      - ${GYRE_LOOPBACK:-127.0.0.1}:7501:7500
      - ${GYRE_LOOPBACK:-127.0.0.1}:7601:7600
      - ${GYRE_LOOPBACK:-127.0.0.1}:7701:7700
  n3:
    <<: *node
    hostname: n3
    environment: {<<: *environment, GYRE_ADVERTISE: "n3:7400"}
    volumes: ["n3:/var/lib/gyre"]
    ports:
      - ${GYRE_LOOPBACK:-127.0.0.1}:7402:7400
      - ${GYRE_LOOPBACK:-127.0.0.1}:7502:7500
      - ${GYRE_LOOPBACK:-127.0.0.1}:7602:7600
      - ${GYRE_LOOPBACK:-127.0.0.1}:7702:7700
  n4:
    <<: *node
    profiles: [n4]
    hostname: n4
    environment: {<<: *environment, GYRE_ADVERTISE: "n4:7400"}
    volumes: ["n4:/var/lib/gyre"]
    ports:
      - ${GYRE_LOOPBACK:-127.0.0.1}:7403:7400
      - ${GYRE_LOOPBACK:-127.0.0.1}:7503:7500
      - ${GYRE_LOOPBACK:-127.0.0.1}:7603:7600
      - ${GYRE_LOOPBACK:-127.0.0.1}:7703:7700

volumes:
  n1:
  n2:
  n3:
  n4:
