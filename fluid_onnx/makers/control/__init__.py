"""Branches, loops and the tensor arrays that they fill."""
