"""The journal's `sample` events: what the script's processes and the job's GPUs are doing on one node."""
