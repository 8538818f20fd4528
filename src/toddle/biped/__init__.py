"""Shepherd's four-servo biped: its rules, and the bodies that follow them."""
