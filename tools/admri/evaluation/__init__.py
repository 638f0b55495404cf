"""Scores to statistics and a report. Import the module that you need: only `report` loads matplotlib."""
