"""Tamis sorts crawled pages and audits agent actions."""
