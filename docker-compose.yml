# One server:  docker compose up --detach
# A cluster:   docker compose --profile cluster up --detach

x-confined: &confined
  read_only: true
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 15s

x-member: &member
  <<: *confined
  profiles: [cluster]
  build: {context: ., args: {EXTRAS: "[cluster]"}}
  networks: [backstage]

x-s3: &s3
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_ALLOW_HTTP: "true"
  AWS_ACCESS_KEY_ID: kentron
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:-kentron}

x-keys: &keys
  # Left empty, a key is made, and kept in /data/api-key.
  KENTRON_API_KEYS: ${KENTRON_API_KEYS:-}
  KENTRON_TENANT_KEYS: ${KENTRON_TENANT_KEYS:-}

services:
  kentron:
    <<: *confined
    profiles: [single]  # .env selects this when no profile is given
    build: .
    ports: ["127.0.0.1:8000:8000"]
    environment: *keys
    volumes: ["data:/data"]

  replica-1: &replica
    <<: *member
    ports: ["127.0.0.1:8000:8000"]
    networks: [default, backstage]
    environment:
      <<: [*keys, *s3]
      KENTRON_DATABASE_URL: postgresql://kentron@postgres/kentron
      PGPASSWORD: ${POSTGRES_PASSWORD:-kentron}
      KENTRON_STORAGE_URL: s3://kentron
      KENTRON_DASK_SCHEDULER: tcp://scheduler:8786
    volumes: ["replicas:/data"]  # shared, so that they have one key
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_healthy}

  replica-2:
    <<: *replica
    ports: ["127.0.0.1:8001:8000"]

  scheduler:
    <<: *member
    entrypoint: [dask, scheduler, --no-dashboard]
    command: []
    healthcheck: {disable: true}

  worker:
    <<: *member
    entrypoint: [dask, worker, "tcp://scheduler:8786", --no-dashboard]
    command: [--nthreads=2, --memory-limit=4GiB]
    environment: *s3
    healthcheck: {disable: true}
    deploy: {replicas: 2}
    depends_on: [scheduler]

  postgres:
    profiles: [cluster]
    image: postgres:17
    restart: unless-stopped
    networks: [backstage]
    environment:
      POSTGRES_USER: kentron
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-kentron}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=kentron]
      interval: 2s
      retries: 30

  s3:
    profiles: [cluster]
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    networks: [backstage]
    # Only the S3 port leaves the container. The first upload makes the bucket.
    command: [server, -s3, -ip=127.0.0.1, -ip.bind=127.0.0.1, -s3.ip.bind=0.0.0.0, -master.telemetry=false]
    environment: *s3
    volumes: ["s3:/data"]
    healthcheck:
      test: [CMD, wget, -q, -O-, "http://127.0.0.1:8333/healthz"]
      interval: 2s
      retries: 30

networks:
  backstage: {internal: true}

volumes:
  data:
  replicas:
  postgres:
  s3:
