# The server, its store of events and the nightly job. docs/how-to/containers.md says how to start them.
name: kithrec

x-kithrec: &kithrec
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  restart: unless-stopped
  environment:
    PGPASSWORD_FILE: /run/secrets/database_password
    EVENTS: &events postgresql://kithrec@database/kithrec
    DATA: /data

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: kithrec
      POSTGRES_PASSWORD_FILE: /run/secrets/database_password
    secrets: [database_password]
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, kithrec]
      interval: 5s
      start_period: 60s

  server:
    <<: *kithrec
    command:
      - kithrec
      - serve
      - model.kith
      - --host=0.0.0.0
      - --workers=2
      - --token-file=/run/secrets/token
      - --read-token-file=/run/secrets/read_token
      - --events
      - *events
    ports: ["127.0.0.1:8000:8000"]  # It speaks plain HTTP. Put a proxy with TLS in front.
    secrets: [database_password, token, read_token]
    volumes: ["model:/model"]
    tmpfs: ["/tmp:mode=1777"]  # The workers' copy of the model has users' histories, and so goes with the container.
    stop_grace_period: 30s
    depends_on:
      database: {condition: service_healthy}

  nightly:
    <<: *kithrec
    command: [sh, /opt/kithrec/nightly.sh, --at, "03:00"]
    secrets: [database_password]
    volumes: ["model:/model", "./data:/data:ro"]
    healthcheck: {disable: true}
    depends_on:
      database: {condition: service_healthy}

volumes:
  database:
  model:

secrets:
  database_password: {file: secrets/database_password}
  token: {file: secrets/token}
  read_token: {file: secrets/read_token}
