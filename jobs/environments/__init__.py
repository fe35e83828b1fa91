"""The pages and routes on which users save environments of their own."""
