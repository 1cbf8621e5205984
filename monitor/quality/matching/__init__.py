"""Finds the reference that a stream carries, follows it, and pairs their frames."""
