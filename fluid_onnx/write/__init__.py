"""From a graph to files: names, messages, and writing that is whole or not at all."""
