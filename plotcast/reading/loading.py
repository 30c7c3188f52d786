from plotcast.reading.recording import load as load  # TRANSITION
