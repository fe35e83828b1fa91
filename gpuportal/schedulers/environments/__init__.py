"""Users' own environments: what one is, its preparation on the login node, and its activation in a job."""
