"""The HTTP API: Kui views, a file per API family.

Kui binds a view's parameters from their annotations, so these modules must not postpone them with
`from __future__ import annotations`.
"""
