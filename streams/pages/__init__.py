"""Crawled pages: their records, readers and text extraction."""
