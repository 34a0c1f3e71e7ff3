"""Models of images in 8-bit dynamic fixed point."""
