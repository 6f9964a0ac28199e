"""Files to Items.

A `Source` gives the bytes. A format's module turns them into numbered `Rows`: to add a
format, write its `open_rows` and list it in `formats`. `items` then finds each row's id,
Session and state, in the same way for all formats.

`header` finds a table's header, and refuses what could be read in two ways.
"""
