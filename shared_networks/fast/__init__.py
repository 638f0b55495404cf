"""Faster ways to compute what the plain layers compute. They hold no parameters of their own."""
