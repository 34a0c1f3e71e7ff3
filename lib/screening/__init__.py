"""Denoising, edges, and screening by the feature correlation index."""
