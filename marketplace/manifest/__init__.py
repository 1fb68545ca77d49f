"""Manifests: validate, apply and export."""
