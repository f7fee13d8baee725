"""Finders of keys, tokens and passwords: by their own shape, or by the name, URL or command that holds them."""
