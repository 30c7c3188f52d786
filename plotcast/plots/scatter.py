# TRANSITION
from plotcast.plots.charts import NO_COLOR

__all__ = ["NO_COLOR"]
