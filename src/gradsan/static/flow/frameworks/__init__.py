"""The training loops that frameworks run on the user's behalf.

Each is walked as if the user had written it, so the checks need not know of it.
"""
