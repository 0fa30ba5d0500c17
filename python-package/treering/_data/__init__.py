"""Turns arrays, frames and files into native tables."""
