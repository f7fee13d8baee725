"""The audit and review database: SQLite by default, PostgreSQL for teams."""
