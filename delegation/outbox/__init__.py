"""Sending what is queued for the outside: webhooks, A2A push notifications and email."""
