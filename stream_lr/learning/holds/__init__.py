"""Serving frozen coefficients while learning goes on: by an order, or through a shock."""
