"""The published message, and scoring with it. Imports neither the compiler nor Kafka."""
