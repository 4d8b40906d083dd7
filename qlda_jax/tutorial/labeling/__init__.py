"""Policies that label each item of a sequence, and are judged by a delayed reward."""
