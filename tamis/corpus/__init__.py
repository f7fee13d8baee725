"""Jobs over a whole crawl: shards, on one machine or on Ray, and the export of its kept pages."""
