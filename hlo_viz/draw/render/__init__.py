"""The last stage of drawing: writes SVG and DOT."""
