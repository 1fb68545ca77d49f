"""Readers that turn a stranger's file into text. They run as a program of their own, which can be stopped.

Headings start with #, a form feed parts two pages, and a table's rows are written as `tables` describes.
"""
