"""Reports as single HTML files that work offline."""

from graphopt.report.html.diff import diff_page
from graphopt.report.html.optimize import optimize_page

__all__ = ["diff_page", "optimize_page"]
