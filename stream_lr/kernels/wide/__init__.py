"""Sums of products and their Cholesky factors, for models with many terms. Only those compile them."""
