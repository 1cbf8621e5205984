# The demo:    docker compose up
# Real calls:  CALLSCOPE_INTERFACES=eth0 docker compose --profile capture up --scale callscope=0
# With PostgreSQL, add --profile history: see docs/shared-history.md.
# Then open Grafana at http://localhost:3000.

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]

services:
  callscope:
    <<: *service
    build: .
    command: [demo, --listen, "0.0.0.0:9890"]
    environment:
      CALLSCOPE_TOKEN: # Set it to open the live page.
    ports: ["127.0.0.1:9890:9890"]
    volumes: ["demo:/var/lib/callscope"]

  capture:
    <<: *service
    profiles: [capture]
    build: .
    entrypoint: [python-capture, -m, monitor]
    # It shares the host's interfaces, and serves only on the host's side of the network below.
    command: [watch, --listen, "172.31.98.1:9890"]
    environment:
      CALLSCOPE_INTERFACES: ${CALLSCOPE_INTERFACES:-any}
      CALLSCOPE_TOKEN:
      CALLSCOPE_HISTORY_URL:
      PGPASSWORD: ${HISTORY_PASSWORD:-}
    network_mode: host
    cap_add: [NET_RAW]
    volumes: ["capture:/var/lib/callscope"]

  postgres:
    <<: *service
    profiles: [history]
    image: postgres:15.14-bookworm
    user: postgres
    shm_size: 1gb
    environment: # It does not start without a password.
      POSTGRES_PASSWORD: ${HISTORY_PASSWORD:-}
      HISTORY_PASSWORD: ${HISTORY_PASSWORD:-}
      HISTORY_READER_PASSWORD: ${HISTORY_READER_PASSWORD:-}
    ports: ["127.0.0.1:5432:5432"]
    volumes:
      - ./deploy/postgres:/docker-entrypoint-initdb.d:ro
      - postgres:/var/lib/postgresql/data

  serve:
    <<: *service
    profiles: [history]
    build: .
    command: [serve, --listen, "0.0.0.0:9890"]
    environment:
      CALLSCOPE_HISTORY_URL: postgresql://callscope@postgres/callscope
      PGPASSWORD: ${HISTORY_PASSWORD:-}
      CALLSCOPE_TOKEN:
    depends_on: [postgres]
    ports: ["127.0.0.1:9891:9890"]
    volumes: ["serve:/var/lib/callscope"]

  prometheus:
    <<: *service
    image: prom/prometheus:v2.53.5
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.size=20GB
      - --web.external-url=http://localhost:9090
      - --web.user-assets=/usr/share/callscope
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - ./docs/runbook.md:/usr/share/callscope/runbook.md:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.external-url=http://localhost:9093
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./deploy/prometheus:/etc/alertmanager:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *service
    image: grafana/grafana:12.2.0
    environment:
      # Anyone on this host may look. There is no account, and so no default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
      # It contacts no outside host.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      HISTORY_READER_PASSWORD: ${HISTORY_READER_PASSWORD:-}
    depends_on: [prometheus]
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/datasource.yml:/etc/grafana/provisioning/datasources/callscope.yml:ro
      - ./deploy/grafana/history.yml:/etc/grafana/provisioning/datasources/history.yml:ro
      - ./deploy/grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/callscope.yml:ro
      - ./dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

networks:
  default:
    ipam:
      config: [{subnet: 172.31.98.0/24, gateway: 172.31.98.1}]

volumes:
  demo:
  capture:
  postgres:
  serve:
  prometheus:
  alertmanager:
  grafana:
