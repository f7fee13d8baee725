"""Kafka as the two ends of a pipeline: one verdict or one dead letter for each input offset."""
