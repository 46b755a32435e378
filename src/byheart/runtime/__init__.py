"""Builds engines and encoders from the settings, and keeps the pool of loaded models."""
