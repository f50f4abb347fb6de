"""The second stage of drawing: turns the chosen nodes into cards, boxes and edges."""
