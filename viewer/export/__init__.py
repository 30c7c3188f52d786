"""Panels as files. Each writer yields its bytes in parts, so that a viewer can go on between."""
