"""HTCondor, through its command line."""
