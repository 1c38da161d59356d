"""Every key, and how presets, scenarios and overrides become one configuration."""
