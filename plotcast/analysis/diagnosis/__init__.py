"""What is wrong with a run, worked out from what its workers said and logged."""
