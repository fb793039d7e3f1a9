"""A Buzz relay in one process and one folder.

`server` faces the network. `community` takes each write through `policy` and `effects` into
`store`, on the thread in `write`. Each read goes through `read` and its one visibility rule.
"""
