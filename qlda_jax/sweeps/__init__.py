"""Many runs at once: a grid of settings, on cores, devices and machines."""
