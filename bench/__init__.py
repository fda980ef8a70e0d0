"""Measures the release functions beside their peers, and counts what an event costs."""
