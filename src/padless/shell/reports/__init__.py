"""Rendering a run's report.html, and the SVG bar charts that compare runs."""
