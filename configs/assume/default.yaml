# Plausible values for what a trace does not say: the defaults.
{}
