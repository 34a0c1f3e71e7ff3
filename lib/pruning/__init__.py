"""Kernel pruning: which layers go together, how wide each stays, which kernels go, and the cut."""
