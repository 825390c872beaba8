"""The HTTP API: Kui views that turn each family of requests into one internal request."""
