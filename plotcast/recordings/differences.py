from plotcast.recordings.codecs import from_differences as from_differences  # TRANSITION
from plotcast.recordings.codecs import to_differences as to_differences
