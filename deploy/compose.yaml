# docker compose -f deploy/compose.yaml up --detach
#
# One daemon for a Curio on the same host. It needs NVIDIA's Container Toolkit, and a
# /run/curio that user 10001 can write. docs/install.md has the steps.
name: kiln

services:
  kiln:
    image: kiln:dev
    pull_policy: never # the image is built here; the name is not ours in any registry
    # The container's own loopback cannot be published.
    command: [daemon, --status-listen, "0.0.0.0:9821"]
    ports:
      - 127.0.0.1:9821:9821
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all # or device_ids: ["0"]
              capabilities: [gpu]
    # Docker would make an empty folder, owned by root, in place of a source that is missing.
    volumes:
      - type: bind
        source: ${KILN_CONFIG:-./kiln.toml}
        target: /data/zk/cuzk.toml # where every kiln command looks
        read_only: true
        bind: {create_host_path: false}
      - type: bind
        source: ${FIL_PROOFS_PARAMETER_CACHE:-/data/zk/params}
        target: /data/zk/params
        read_only: true
        bind: {create_host_path: false}
      - type: bind
        source: /run/curio
        target: /run/curio
        bind: {create_host_path: false}
      - cache:/var/cache/kiln # the keys' digests, and the driver's compiled kernels
    healthcheck:
      test: [CMD, kiln, status]
      interval: 15s
      timeout: 10s
      start_period: 15s
    restart: unless-stopped
    stop_grace_period: 90s # at least 25 s longer than daemon.drain_timeout
    ulimits:
      memlock: -1
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging:
      driver: local # which rotates

volumes:
  cache:
