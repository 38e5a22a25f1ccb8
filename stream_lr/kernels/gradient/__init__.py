"""The steps of the SGD and mini-batch fits."""
