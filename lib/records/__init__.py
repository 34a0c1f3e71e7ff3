"""Sources that hold or list many images in one file: TFRecord, IDX, CIFAR, Parquet and CSV."""
