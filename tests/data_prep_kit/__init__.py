"""Comparisons with the real Data Prep Kit, which runs in an environment of its own."""
