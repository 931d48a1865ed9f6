# All services and servers on one host. See docs/servers.md.
name: freshrl

x-freshrl: &freshrl
  build: { context: ., dockerfile: deploy/Dockerfile }
  environment: &environment
    FRESHRL_RUN: ${FRESHRL_RUN:-bowling}
    FRESHRL_BUS: amqp://freshrl:${FRESHRL_PASSWORD:?set FRESHRL_PASSWORD in .env to 8 or more letters and digits}@rabbitmq:5672/
    FRESHRL_STORE: s3://freshrl
    FRESHRL_S3_ENDPOINT: http://minio:9000
    AWS_ACCESS_KEY_ID: freshrl
    AWS_SECRET_ACCESS_KEY: ${FRESHRL_PASSWORD}
    FRESHRL_DATABASE: postgresql://freshrl:${FRESHRL_PASSWORD}@postgres:5432/freshrl

x-service: &service
  <<: *freshrl
  restart: unless-stopped
  depends_on:
    init: { condition: service_completed_successfully }
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9750/healthz')"]
    interval: 10s
    start_period: 30s

services:
  init:
    <<: *freshrl
    command: [init, "${FRESHRL_GAME:-bowling}", --dir, "${FRESHRL_RUN:-bowling}"]
    depends_on:
      rabbitmq: { condition: service_healthy }
      minio: { condition: service_healthy }
      postgres: { condition: service_healthy }
  actor:
    <<: *service
    command: [serve, actor, --wait, --monitor-port=9750]
  learner:
    <<: *service
    command: [serve, learner, --wait, --monitor-port=9750]
  fnn-trainer:
    <<: *service
    command: [serve, fnn-trainer, --wait, --monitor-port=9750]
  labeling:
    <<: *service
    build: { context: ., dockerfile: deploy/Dockerfile, args: { FLAVOUR: labeling } }
    command: [serve, labeling, --wait, --monitor-port=9750, --host=0.0.0.0, --port=8750]
    environment:
      <<: *environment
      FORWARDED_ALLOW_IPS: "*" # only `front` can reach it
  # One published port for any number of labeling replicas.
  front:
    image: caddy:2
    command: [caddy, reverse-proxy, "--from=:8750", "--to=labeling:8750"]
    restart: unless-stopped
    depends_on: [labeling]
    ports: ["127.0.0.1:8750:8750"]

  rabbitmq:
    image: rabbitmq:4.4
    hostname: rabbitmq # the data directory is named after the node
    restart: unless-stopped
    environment:
      RABBITMQ_DEFAULT_USER: freshrl
      RABBITMQ_DEFAULT_PASS: ${FRESHRL_PASSWORD}
    volumes: [rabbitmq:/var/lib/rabbitmq]
    healthcheck:
      # A probe that runs the RabbitMQ tools as root can create the Erlang cookie first and lock the server out.
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/5672"]
      interval: 3s
      retries: 40
  minio:
    image: pgsty/silo:RELEASE.2026-11-12T00-00-00Z # the maintained fork of MinIO, whose official image is withdrawn
    command: [server, /data]
    restart: unless-stopped
    environment:
      MINIO_ROOT_USER: freshrl
      MINIO_ROOT_PASSWORD: ${FRESHRL_PASSWORD}
    volumes: [minio:/data]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9000/minio/health/live"]
      interval: 3s
      retries: 40
  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: freshrl
      POSTGRES_PASSWORD: ${FRESHRL_PASSWORD}
    volumes: [postgres:/var/lib/postgresql]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, freshrl]
      interval: 3s
      retries: 40

volumes:
  rabbitmq:
  minio:
  postgres:
