# TRANSITION
from plotcast.plots.charts import check_points

__all__ = ["check_points"]
