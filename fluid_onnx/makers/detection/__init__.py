"""Anchors, boxes, regions and non-maximum suppression."""
