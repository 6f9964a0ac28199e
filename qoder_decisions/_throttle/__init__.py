"""Flow control: when the next POST may go out. Start with `throttle`."""
