"""Serving the API on a socket with zibai."""
