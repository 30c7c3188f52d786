from plotcast.sources.overviews import edit_directories as edit_directories  # TRANSITION
