"""Remedies for the symptoms that both a log's numbers and telemetry can show."""

SLOW_DATA = (
    "Load in parallel, with `num_workers` in a DataLoader, `workers` in a PyDataset, or `num_parallel_calls` and "
    "`prefetch` in tf.data, and ask for as many CPUs. Decode and resize the data once, ahead of training, and read a "
    "few large files rather than many small ones."
)
NAN_LOSS = (
    "Lower the learning rate or clip the gradients, and look for NaN in the data and for a logarithm of zero or a "
    "division by it. Then start from a checkpoint before that point."
)
SLOWDOWN = (
    "If the script does more work from that point, all is well. Otherwise suspect another process on the GPU, a hot "
    "GPU or a busy file system, and run it on another node."
)
