"""From what a user entered to a job."""
