"""The part of supervising a training on a cluster that is the same for every scheduler."""
