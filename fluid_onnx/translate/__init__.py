"""The walk from a program's operators to a graph: cuts, claimed layers, plug-ins and dispatch."""
