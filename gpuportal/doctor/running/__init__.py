"""Why a job that runs is slow or stuck. `vitals` sums up a start, and the other modules judge it."""
