"""Small dense nets on tables, in NumPy alone."""
