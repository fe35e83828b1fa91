"""HTCondor and Slurm behind one interface, reached through a local or an SSH transport."""
