"""Which incidents page, and how Alertmanager and a webhook are told."""
