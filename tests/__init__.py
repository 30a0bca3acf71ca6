"""The tests. docs/testing.md says how to run them and how to add a case."""
