"""Activity recognition from accelerometer logs."""
