"""One module per command, each defining a click `command`.

`planetree --help` imports all of them, so their slow imports must be lazy.
"""
