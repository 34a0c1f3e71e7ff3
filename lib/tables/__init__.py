"""Tables as people bring them."""
