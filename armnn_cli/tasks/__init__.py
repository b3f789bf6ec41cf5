"""Whole jobs over a session, such as finding the objects in a picture."""
