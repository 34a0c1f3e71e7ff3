"""Running a trained model over images or rows: probabilities, predictions and metrics."""
