"""Upgrades of nodes, and the part of a result about them and about drains.

`replacement` carries an upgrade out, and `section` reports.
A plain drain is in `controllers/nodes/`.
"""
