"""The figures of a module, a step, a verdict and a NaN. Each runs all the stages of drawing."""
