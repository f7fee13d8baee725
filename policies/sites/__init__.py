"""Where a page is from: its host, domain and URL, and the lists that rules test them against."""
