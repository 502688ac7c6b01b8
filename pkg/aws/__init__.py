"""AWS: clients, rate limits, the translation to and from its API, and the Inventory. The only importer of boto3."""
