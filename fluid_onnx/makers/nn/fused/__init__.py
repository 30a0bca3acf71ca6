"""The operators of GPU builds that do the work of several. Each is spelled out again in plain nodes."""
