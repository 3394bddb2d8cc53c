"""Private package registries: the jail's copies of their settings, and the logins in them."""
