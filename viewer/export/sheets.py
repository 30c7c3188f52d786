# TRANSITION
from plotcast.viewer.export.overview import write_html, write_pdf, write_png, write_svg

__all__ = ["write_html", "write_pdf", "write_png", "write_svg"]
