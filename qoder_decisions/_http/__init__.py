"""What reaches the service: its addresses, connections and tokens."""
