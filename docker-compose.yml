services:
  kentron:
    build: .
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      # Left empty, a key is made: docker compose exec kentron cat /data/api-key
      KENTRON_API_KEYS: ${KENTRON_API_KEYS:-}
    volumes:
      - data:/data
    read_only: true
    init: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 15s

volumes:
  data:
