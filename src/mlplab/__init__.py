"""Train, compare, understand and ship multilayer perceptrons."""
