# SONORANT_API_KEY=your-key docker compose up --detach
services:
  sonorant:
    build: .
    image: sonorant
    restart: unless-stopped
    ports:
      - "8080:8080"
      # For Home Assistant. Wyoming has no keys: see docs/home-assistant.md.
      # - "10200:10200"
    environment:
      SONORANT_API_KEY: ${SONORANT_API_KEY:?set SONORANT_API_KEY to a key of your choice}
      SONORANT_MODEL: ${SONORANT_MODEL:-kokoro}
      # SONORANT_WYOMING: 0.0.0.0:10200
      # SONORANT_WYOMING_ALLOW_ANYONE: "1"
    volumes:
      - data:/data

volumes:
  data:
