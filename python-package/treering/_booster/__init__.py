"""The parts of a Booster: its parameters, predictions, dumps and single rounds."""
