"""Scripted calls: the `[[step]]`s of a scenario, for a far end that does not simply echo."""
