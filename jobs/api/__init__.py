"""The job routes of the API."""
