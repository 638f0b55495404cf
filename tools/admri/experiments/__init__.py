"""Studies made of many runs, and the baselines that are fitted in one go."""
