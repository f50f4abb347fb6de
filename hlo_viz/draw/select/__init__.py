"""The first stage of drawing: chooses which nodes a picture shows."""
