"""Who made which sound when, and whether it came back as an echo, from the audio of both directions."""
