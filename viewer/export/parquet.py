# TRANSITION
from plotcast.viewer.export.data import NEEDS_PYARROW, has_pyarrow, write_parquet

is_available = has_pyarrow
__all__ = ["NEEDS_PYARROW", "is_available", "write_parquet"]
