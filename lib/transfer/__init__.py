"""Fine-tuning a net that was trained on other images."""
