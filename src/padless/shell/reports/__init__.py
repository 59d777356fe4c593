"""A run's summary and report.html, and the plots of a sweep."""
