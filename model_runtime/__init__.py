"""A request in, probabilities out. Knows nothing of pages, logs or Kafka."""
