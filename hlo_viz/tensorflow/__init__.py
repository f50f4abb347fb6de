"""The TensorFlow and LiteRT front end: lowers the tf and tfl dialects to StableHLO."""
