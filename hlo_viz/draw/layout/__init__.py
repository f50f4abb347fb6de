"""The third stage of drawing: gives cards, boxes and edges their coordinates."""
