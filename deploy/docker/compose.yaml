# A coordinator and two agents. From the repository's root, after `cargo build --release`:
#
#   docker compose -p polysect -f deploy/docker/compose.yaml up -d --build
x-confined: &confined
  build:
    context: ../..
    dockerfile: deploy/docker/Dockerfile
    args:
      BASE: ${BASE:-debian:12-slim}
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  coordinator:
    <<: *confined
    command: [coordinator]
    read_only: true
    tmpfs: [/tmp]
    volumes: ["state:/var/lib/polysect"]
    ports: ["${PUBLISH:-127.0.0.1:7311}:7311"]
    restart: unless-stopped

  # Agents run the code under test, so they get a copy of their token and never the folder that it lies in.
  token:
    <<: *confined
    entrypoint:
      - sh
      - -c
      - for try in $$(seq 120); do cp state/agent.token /run/polysect/ && exit; sleep 1; done; exit 1
    read_only: true
    network_mode: none
    volumes: ["state:/var/lib/polysect:ro", "token:/run/polysect"]
    depends_on: [coordinator]

  agent:
    <<: *confined
    command: [agent]
    environment:
      POLYSECT_COORDINATOR: coordinator:7311
      POLYSECT_TOKEN_FILE: /run/polysect/agent.token
      POLYSECT_SLOTS: ${SLOTS:-1}
    # The volume with no name is each agent's own.
    volumes: ["token:/run/polysect:ro", /var/lib/polysect]
    deploy:
      replicas: ${AGENTS:-2}
    depends_on:
      token:
        condition: service_completed_successfully
    restart: unless-stopped

volumes:
  state:
  token:
