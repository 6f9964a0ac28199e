"""The one way to select items, which reports, sheets, exports, `show` and `forget` share."""
