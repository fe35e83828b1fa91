"""Jobs: their state machine, form, pages and API."""
