"""The recipes that several rules share.

A recipe goes from a finding and the code to the edits that might repair it. It returns one
candidate, or several rivals of which none is the obvious choice. Where the code has another shape
than it knows, it raises `Unfit`.
"""
