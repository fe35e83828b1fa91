"""Groups: sharing a job with one, and their pages, routes and admin."""
