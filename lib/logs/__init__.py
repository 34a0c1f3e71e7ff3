"""Reads accelerometer logs, as people have them."""
