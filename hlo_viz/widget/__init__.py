"""The viewer: one front end for the notebook widget and for the HTML page."""
