"""The accelerator in Amaranth: read → convolve → pool → write, joined by buffers and FIFOs."""
