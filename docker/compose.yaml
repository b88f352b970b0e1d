# Redis, a server and two workers. docs/deployment.md says what goes into .env, server.env and worker.env.
name: landfall

x-container: &container
  image: ${LANDFALL_IMAGE:-landfall}
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: ["/tmp:exec,mode=1777"]

x-store: &store
  LANDFALL_REDIS_URL: redis://:${REDIS_PASSWORD:?make one with openssl rand -hex 32}@redis:6379
  LANDFALL_ENCRYPTION_KEY: ${LANDFALL_ENCRYPTION_KEY:?make one with openssl rand -hex 32}

x-landfall: &landfall
  <<: *container
  depends_on:
    redis: { condition: service_healthy }

x-worker: &worker
  <<: *landfall
  command: [worker, --shutdown-timeout=3270]
  stop_grace_period: 1h
  env_file: worker.env
  environment: *store

services:
  redis:
    <<: *container
    entrypoint: [tini, --, sh, -c]
    command:
      - exec valkey-server --appendonly yes --appendfsync always --requirepass "$$REDISCLI_AUTH"
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      test: valkey-cli ping | grep -q PONG
      interval: 5s
    volumes: ["redis:/home/atlantis"]

  server:
    <<: *landfall
    command: [server, --workers=0]
    env_file: server.env
    environment: *store
    ports: ["4141:4141"]

  worker-1:
    <<: *worker
    volumes: ["worker-1:/home/atlantis"]

  worker-2:
    <<: *worker
    volumes: ["worker-2:/home/atlantis"]

volumes:
  redis:
  worker-1:
  worker-2:
