"""Makes an export smaller and faster, as passes on our own graph, and holds the result to a bound."""
