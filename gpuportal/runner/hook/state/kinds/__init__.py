"""One class for each way in which objects hold state: how to read it, put it back, and make such an object anew."""
