# TRANSITION
from plotcast.plots.charts import check_matrix

__all__ = ["check_matrix"]
