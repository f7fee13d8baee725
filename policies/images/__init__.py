"""Images in records: finding them, cutting tall ones, and what a model is shown."""
