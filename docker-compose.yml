# See docs/deployment.md. The settings are in .env, for which deploy/example.env is the pattern.
name: gpuportal

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local  # which rotates

x-portal: &portal
  <<: *confined
  build: .
  user: "10001:10001"
  init: true
  stop_grace_period: 30s
  env_file:
    - path: .env
      required: false
  environment:
    GPUPORTAL_DEPLOYED: "1"
    GPUPORTAL_HOME: /data
    GPUPORTAL_PUBLIC_URL: "https://${GPUPORTAL_DOMAIN:?set it in .env to the portal's host name, such as gpu.example.org}"
    GPUPORTAL_SECRET_KEY: "${GPUPORTAL_SECRET_KEY:?set it in .env. Make one with openssl rand -hex 32}"
    GPUPORTAL_DATABASE_URL: "postgres://gpuportal:${GPUPORTAL_DATABASE_PASSWORD:?set it in .env. Make one with openssl rand -hex 32}@postgres:5432/gpuportal"
    GPUPORTAL_REDIS_URL: "redis://:${GPUPORTAL_REDIS_PASSWORD:?set it in .env. Make one with openssl rand -hex 32}@redis:6379/0"
  volumes: ["data:/data"]
  tmpfs: ["/tmp:mode=1777"]
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

x-checked: &checked
  interval: 10s
  timeout: 5s
  retries: 3
  start_period: 5m  # the first to start migrates the database

x-pulse: &pulse
  <<: *checked
  test: [CMD-SHELL, "find /tmp/pulse -newermt '30 seconds ago' | grep -q ."]

services:
  proxy:
    <<: *confined
    image: caddy:2.11.4-alpine
    command: [caddy, run, --config, /etc/caddy/Caddyfile, --adapter, caddyfile]
    user: "10002:10002"
    cap_add: [NET_BIND_SERVICE]  # the image's binary carries this capability, and cannot be run without it
    sysctls:
      net.ipv4.ip_unprivileged_port_start: "80"
    environment:
      GPUPORTAL_DOMAIN: "${GPUPORTAL_DOMAIN:?set it in .env to the portal's host name, such as gpu.example.org}"
      GPUPORTAL_CERTIFICATE: "${GPUPORTAL_CERTIFICATE:-automatic}"
    # Docker would relay IPv6 from one address of its own, so that those clients shared one limit on wrong passwords.
    ports: ["0.0.0.0:80:80", "0.0.0.0:443:443"]
    volumes:
      - ./deploy/Caddyfile:/etc/caddy/Caddyfile:ro
      - ./deploy/certs:/certs:ro
      - caddy:/data
    networks: [front]
    depends_on:
      web: {condition: service_healthy}
    healthcheck:
      <<: *checked
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:2020/"]

  web:
    <<: *portal
    command: [gpuportal, web, "--bind=0.0.0.0:8000"]
    deploy:
      replicas: ${GPUPORTAL_WEB_REPLICAS:-2}
    volumes: ["data:/data", "backups:/backups"]
    networks: [front, back]
    healthcheck:
      <<: *checked
      test:
        - CMD
        - python
        - -c
        - "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/healthz?only=web')"

  worker:
    <<: *portal
    command: [gpuportal, worker, --pulse=/tmp/pulse]
    deploy:
      replicas: ${GPUPORTAL_WORKER_REPLICAS:-2}
    networks: [outward, back]
    healthcheck: *pulse

  beat:
    <<: *portal
    command: [gpuportal, beat, --pulse=/tmp/pulse]
    networks: [back]
    healthcheck: *pulse

  postgres:
    <<: *confined
    image: postgres:17.11-trixie
    command: [postgres, -h, 0.0.0.0, -p, "5432", -c, "max_connections=${GPUPORTAL_DATABASE_CONNECTIONS:-500}"]
    user: "999:999"
    shm_size: 256mb
    stop_grace_period: 1m
    environment:
      POSTGRES_USER: gpuportal
      POSTGRES_DB: gpuportal
      POSTGRES_PASSWORD: "${GPUPORTAL_DATABASE_PASSWORD:?set it in .env. Make one with openssl rand -hex 32}"
    volumes: ["postgres:/var/lib/postgresql/data"]
    tmpfs: ["/tmp:mode=1777", "/run/postgresql:uid=999,gid=999"]
    networks: [back]
    healthcheck:
      <<: *checked
      # Over TCP, on which the server that sets up a new volume does not listen.
      test: [CMD, pg_isready, -q, -h, 127.0.0.1, -p, "5432", -U, gpuportal]

  redis:
    <<: *confined
    image: redis:8.8.2-trixie
    # It keeps nothing on disk, since the database is the truth.
    command:
      - redis-server
      - --bind
      - 0.0.0.0
      - --port
      - "6379"
      - --save
      - ""
      - --requirepass
      - "${GPUPORTAL_REDIS_PASSWORD:?set it in .env. Make one with openssl rand -hex 32}"
    user: "999:999"
    environment:
      REDISCLI_AUTH: "${GPUPORTAL_REDIS_PASSWORD:?set it in .env. Make one with openssl rand -hex 32}"
    networks: [back]
    healthcheck:
      <<: *checked
      test: [CMD-SHELL, "redis-cli -h 127.0.0.1 -p 6379 ping | grep -q PONG"]

networks:
  front:
  outward:
  back:
    internal: true

volumes:
  data:
  backups:
  postgres:
  caddy:
