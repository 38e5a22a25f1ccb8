"""Reads and writes the bytes of records: Kafka's batches, JSON and Avro."""
