from plotcast.viewer.state.run_table import RunSelection as RunSelection  # TRANSITION
