"""From evidence about streams to one verdict for each call. docs/verdict.md describes the rules."""
