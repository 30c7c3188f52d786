# TRANSITION
from plotcast.viewer.custom_plots import CustomPlots

attempts = CustomPlots()
