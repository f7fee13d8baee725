"""Where each crawler keeps the parts of a page. Of several dotted paths, the first that has a value wins."""

from typing import Literal

Crawler = Literal["default", "scrapy-cluster", "ache", "stormcrawler", "crawl4ai", "firecrawl"]
Mapping = dict[str, tuple[str, ...]]

MAX_PAGE_BYTES = 10 << 20

# Shared by every crawler: a status or a failure that went unread would give a wrong verdict without a sign.
DEFAULT: Mapping = {
    "id": ("id", "_id"),
    "url": (
        *("response_url", "redirected_url", "metadata.url", "url", "URL", "Url"),
        *("metadata.sourceURL", "metadata.source_url"),
    ),
    "status": (
        "redirected_status_code",  # Crawl4AI's status_code is that of the first hop.
        *("status_code", "statusCode", "http_status", "httpStatus", "http_status_code", "httpStatusCode"),
        *("response_status", "response.status_code", "response.statusCode", "response.status", "status"),
        "crawl.httpStatusCode",
        *("metadata.statusCode", "metadata.status_code", "metadata.fetch.statusCode"),
    ),
    "content_type": ("content_type", "contentType", "metadata.contentType", "metadata.content_type"),
    "fetched_at": (
        *("fetched_at", "fetchedAt", "fetch_time", "fetchTime", "crawled_at", "crawledAt", "scraped_at", "scrapedAt"),
        *("timestamp_crawl", "crawl.loadedTime", "metadata.fetched_at", "metadata.cachedAt", "metadata.cached_at"),
    ),
    "headers": ("response_headers", "headers"),
    "meta_tags": ("metadata",),  # Firecrawl's and Crawl4AI's. A record with only Markdown has them nowhere else.
    "encoding": ("encoding",),
    "html": ("rawHtml", "raw_html", "html"),
    "html_base64": ("html_base64",),
    "text": ("text", "markdown.raw_markdown", "markdown"),
    "screenshot": ("screenshot.bytes", "screenshot"),  # The first is an image column of Hugging Face's.
    "success": ("success",),
    "truncated": ("truncated", "metadata.http.trimmed"),
    "producer": ("appid", "crawlid", "crawler_id", "spider", "session_id", "metadata.scrapeId", "metadata.scrape_id"),
}

PRESETS: dict[str, Mapping] = {
    "default": {},
    "scrapy-cluster": {"html": ("body",), "fetched_at": ("timestamp",), "producer": ("appid", "crawlid", "attrs")},
    "ache": {"html": ("raw_content",), "html_base64": ("content",)},
    "stormcrawler": {
        "html": ("content",),
        "headers": ("metadata",),
        "fetched_at": ("metadata._request.time_", "metadata.protocol._request.time_"),
    },
    "crawl4ai": {"html": ("html", "cleaned_html"), "fetched_at": ("response_headers.date", "response_headers.Date")},
    "firecrawl": {},
}
