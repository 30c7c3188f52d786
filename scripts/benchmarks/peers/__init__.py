"""plotcast beside tensorboardX, rerun and trackio. Each runs in an environment of its own."""
