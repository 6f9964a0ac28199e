"""The calls of a client: their deadlines, retries, keys and costs."""
