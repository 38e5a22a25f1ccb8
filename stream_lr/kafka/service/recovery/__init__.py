"""Kafka's side of orders, rollbacks and resets."""
