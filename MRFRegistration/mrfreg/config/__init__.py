"""The settings, how one is defined, and the presets."""
