"""How often a client may ask, and how often it may be wrong."""
