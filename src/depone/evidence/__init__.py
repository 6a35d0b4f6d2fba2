"""Checks on claims: is each quote real, and is each number accounted for?"""
