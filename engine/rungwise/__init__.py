"""Cut what coding agents cost without hiding what they need."""
