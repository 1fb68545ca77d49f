# Set DRIVETHRU_PUBLIC_URL, DRIVETHRU_SECRET_KEY and POSTGRES_PASSWORD, then: docker compose up --build
x-site: &site
  build: .
  restart: unless-stopped
  init: true
  stop_grace_period: 20s
  environment:
    DATABASE_URL: postgres://drivethru:${POSTGRES_PASSWORD:?Set it to letters and digits}@postgres/drivethru
    REDIS_URL: redis://redis:6379/0
    EMAIL_URL: ${EMAIL_URL:-}
    DRIVETHRU_PUBLIC_URL: ${DRIVETHRU_PUBLIC_URL:?Set it, such as https://agents.example.com}
    DRIVETHRU_SECRET_KEY: ${DRIVETHRU_SECRET_KEY:?Set it to 50 random characters}
    DRIVETHRU_PROXY_COUNT: "1"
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
    volumes: ["postgres:/var/lib/postgresql/data"]
  redis:
    image: redis:7-alpine
    restart: unless-stopped
    command: [redis-server, --save, ""]
  proxy:
    image: caddy:2-alpine
    restart: unless-stopped
    ports: ["80:80", "443:443"]
    configs:
      - {source: proxy, target: /etc/caddy/Caddyfile}
    volumes: ["certificates:/data"]
    depends_on: [web]

configs:
  # Daphne reads a whole body before the site sees it. This cap is just above the site's own, which gives the clear refusal.
  proxy:
    content: |
      ${DRIVETHRU_PUBLIC_URL} {
        request_body {
          max_size 5MiB
        }
        reverse_proxy web:8000
      }

volumes:
  postgres:
  certificates:
