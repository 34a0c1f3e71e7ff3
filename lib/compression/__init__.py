"""Prunes a trained model in steps, and heals it after each."""
