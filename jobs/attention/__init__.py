"""What needs the attention of staff, and what they can do about it."""
