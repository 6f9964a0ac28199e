"""Everything that reaches the service: connections, tokens, flow control and calls."""
