"""Each benchmark compares plotcast with a baseline that is measured in the same run."""
