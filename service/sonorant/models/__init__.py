"""The models that one server has: which of them gets a request, and loading and evicting them."""
