"""The matching equations: their terms for any prior, and their solutions."""
