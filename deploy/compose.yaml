# The server, Valkey, Prometheus and Grafana on one machine, reachable only from it.
# MODELS names a model repository.
name: opserve

services:
  opserve:
    image: opserve:cpu
    build:
      context: ..
      target: cpu
    environment:
      OPSERVE_MODEL_REPOSITORY: /models
      OPSERVE_REPOSITORY_POLL_SECONDS: "5"
      OPSERVE_SHARED_CACHE: redis://valkey:6379
    ports:
      - 127.0.0.1:8001:8001
      - 127.0.0.1:8002:8002
    volumes:
      - cache:/var/cache/opserve
      - ${MODELS:-models}:/models:ro
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    # More than --drain-seconds.
    stop_grace_period: 20s
    restart: unless-stopped
    depends_on:
      valkey:
        condition: service_healthy

  valkey:
    image: valkey/valkey:9.1.0
    healthcheck:
      test: [CMD, valkey-cli, ping]
      interval: 2s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v2.55.1
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.3.1
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/opserve/dashboards/opserve.json
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/opserve/dashboards:ro
    restart: unless-stopped
    depends_on: [prometheus]

volumes:
  cache:
  models:
  prometheus:
