# The server, Valkey, Prometheus and Grafana on one machine, reachable only from it.
# MODELS names a model repository. Callers have the role user; see docs/access.md.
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
      # A broken folder that polling finds must not take the other models out of service.
      OPSERVE_STRICT_READINESS: "false"
      OPSERVE_SHARED_CACHE: redis://valkey:6379
    networks: [default, store]
    ports:
      - 127.0.0.1:8000:8000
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
    # Whoever writes to Valkey sets the server's rules and timings, so only the server reaches it.
    networks: [store]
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
      # Everybody may look, and nobody can log in with Grafana's well-known first password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/opserve/dashboards/opserve.json
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/opserve/dashboards:ro
    restart: unless-stopped
    depends_on: [prometheus]

networks:
  store:
    internal: true

volumes:
  cache:
  models:
  prometheus:
