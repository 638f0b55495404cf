"""Scores to statistics and a report. Import the module that you need: those that draw load matplotlib."""
