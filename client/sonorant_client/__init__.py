"""A client for Sonorant."""
