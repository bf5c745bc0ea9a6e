"""Sources, sinks, manifests and gates."""
