"""The code of the `dmlc-submit` command. It is not an API.

The command also runs where treering's native module and NumPy are missing. So these modules import
each other by relative names, and import nothing else from treering.
"""
