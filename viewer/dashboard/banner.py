# TRANSITION
from plotcast.viewer.dashboard.header import banner_height, banner_lines, draw_banner

__all__ = ["banner_height", "banner_lines", "draw_banner"]
