"""The status page, the report's page, and the charts that they share."""
