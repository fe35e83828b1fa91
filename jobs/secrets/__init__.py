"""Values that a job gets as environment variables, and that nothing shows."""
