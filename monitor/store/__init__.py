"""The call history, in SQLite or PostgreSQL: storing calls, finding them, and summing them up."""
