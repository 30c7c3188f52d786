"""Converts the runs in MLflow's database. Its `mlruns` folders hold tables, for `metric_logs`."""
