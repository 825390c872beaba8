"""Sonorant, a speech server. Its public surface is the command line and the HTTP API.

Everything in this package is internal; programs use `sonorant_client`.
"""
