"""Faults on a test's traffic: one by one, or swept over every position."""
