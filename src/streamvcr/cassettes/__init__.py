"""Recordings: their files, their secrets, and which one answers a request."""
