"""Named rewrites of a whole graph. `pipeline` puts them in order."""
