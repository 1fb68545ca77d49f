# Set DRIVETHRU_PUBLIC_URL, DRIVETHRU_SECRET_KEY and POSTGRES_PASSWORD, then: docker compose up --build
x-site: &site
  build: .
  restart: unless-stopped
  init: true
  stop_grace_period: 150s  # Longer than DRIVETHRU_DRAIN_SECONDS.
  environment:
    DATABASE_URL: postgres://drivethru:${POSTGRES_PASSWORD:?Set it to letters and digits}@postgres/drivethru
    REDIS_URL: redis://redis:6379/0
    EMAIL_URL: ${EMAIL_URL:-}
    DRIVETHRU_PUBLIC_URL: ${DRIVETHRU_PUBLIC_URL:?Set it, such as https://agents.example.com}
    DRIVETHRU_SECRET_KEY: ${DRIVETHRU_SECRET_KEY:?Set it to 50 random characters}
    DRIVETHRU_PROXY_COUNT: ${DRIVETHRU_PROXY_COUNT:-1}
    DRIVETHRU_LOG_FORMAT: ${DRIVETHRU_LOG_FORMAT:-json}
    HF_HOME: /data/huggingface
    # These are passed on if they are set. A file that one of them names goes in ./config, and is then at /config.
    HF_ENDPOINT:
    HTTPS_PROXY:
    NO_PROXY:
    OTEL_EXPORTER_OTLP_ENDPOINT:
    OTEL_EXPORTER_OTLP_HEADERS:
    DRIVETHRU_ALLOW_NETWORKS:
    DRIVETHRU_CALLS_PER_MINUTE:
    DRIVETHRU_CALL_TIMEOUT_SECONDS:
    DRIVETHRU_DATABASE_THREADS:
    DRIVETHRU_DNS_SERVER:
    DRIVETHRU_DRAIN_SECONDS:
    DRIVETHRU_EMAIL_AFTER_SECONDS:
    DRIVETHRU_FOLLOW_SECONDS:
    DRIVETHRU_FROM_EMAIL:
    DRIVETHRU_HOOK_SECONDS:
    DRIVETHRU_LEASE_SECONDS:
    DRIVETHRU_LOG_LEVEL:
    DRIVETHRU_MAX_CHAIN_CALLS:
    DRIVETHRU_MAX_DEPTH:
    DRIVETHRU_MAX_JSON_DEPTH:
    DRIVETHRU_MAX_OPEN_CALLS:
    DRIVETHRU_MAX_ORGANIZATIONS:
    DRIVETHRU_MAX_PROGRAMS:
    DRIVETHRU_MAX_REPLY_BYTES:
    DRIVETHRU_MAX_REQUEST_BYTES:
    DRIVETHRU_MAX_RUNNING_CALLS:
    DRIVETHRU_MAX_STEPS:
    DRIVETHRU_METRICS_TOKEN:
    DRIVETHRU_OFFLINE_SECONDS:
    DRIVETHRU_OIDC_CLIENT_ID:
    DRIVETHRU_OIDC_CLIENT_SECRET:
    DRIVETHRU_OIDC_DOMAINS:
    DRIVETHRU_OIDC_URL:
    DRIVETHRU_OLD_SECRET_KEYS:
    DRIVETHRU_ORDER_POLL_SECONDS:
    DRIVETHRU_OUTBOUND_CA_FILE:
    DRIVETHRU_OUTBOUND_PROXY:
    DRIVETHRU_PAGE_SECONDS:
    DRIVETHRU_RETENTION_DAYS:
    DRIVETHRU_SEARCH_MODEL:
    DRIVETHRU_SIGN_UP:
    DRIVETHRU_SYNC_SECONDS:
  volumes: ["data:/data", "./config:/config:ro"]
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_started}

services:
  migrate:
    <<: *site
    command: [migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}
  web:
    <<: *site
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      start_period: 1m
  worker:
    <<: *site
    command: [worker, --beat]
  postgres:
    image: postgres:17-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: drivethru
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, drivethru]
      interval: 2s
      start_period: 2m
    volumes: ["postgres:/var/lib/postgresql/data"]
  redis:
    image: redis:7-alpine
    restart: unless-stopped
    command: [redis-server, --save, ""]
  proxy:
    image: caddy:2-alpine
    restart: unless-stopped
    ports: ["80:80", "443:443"]
    environment:
      DRIVETHRU_PUBLIC_URL: ${DRIVETHRU_PUBLIC_URL}
    # Caddy would read a slash at the end of the URL as "only this path".
    command: [sh, -c, 'SITE="$${DRIVETHRU_PUBLIC_URL%/}" exec caddy run --config /etc/caddy/Caddyfile']
    volumes: ["certificates:/data", "./Caddyfile:/etc/caddy/Caddyfile:ro"]
    depends_on: [web]

volumes:
  postgres:
  certificates:
  data:
