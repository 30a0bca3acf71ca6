"""The calls, one file for each area. Each file has a list `CALLS`, and may have a dict `EXCLUDED`."""
