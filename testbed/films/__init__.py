"""Films Debian's games with scripted testers, for the benchmark of gameplay and GUI labels."""
