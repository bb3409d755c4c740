"""Tests against PyTorch, TensorFlow, Dask and Spark."""
