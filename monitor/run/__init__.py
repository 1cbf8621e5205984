"""Long-running commands: the live monitor, and the page over a history."""
