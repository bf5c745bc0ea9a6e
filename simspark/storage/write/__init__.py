"""Where an output goes: a sink for each kind of destination."""
