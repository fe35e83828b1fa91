"""A small generative adversarial network."""
