"""Frozen values that say what should exist in AWS, or what does. Both sides of a diff use these types.

They are dataclasses. Structs would start a little sooner, but mypy cannot check their `replace`. No Struct anywhere has
`dict=True`, with which msgspec has a history of crashes.
"""
