"""Running a model up to one of its layers, and storing that layer's output."""
