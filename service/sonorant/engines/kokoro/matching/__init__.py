"""Making Kokoro sound like a recording. No encoder from audio to style was published."""
