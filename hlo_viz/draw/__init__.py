"""What to show, its layout by Graphviz, and SVG."""
